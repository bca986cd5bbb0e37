#include "common/kernels/cpu/tiles/feeder.h"

#include "common/kernels/cpu/tiles/sums.h"

namespace mqgnn {
namespace {

constexpr int64_t kPagesAtOnce = 32;
// Of rows that are only requested. More would have left the cache again before their use.
constexpr int64_t kMostWaitingFloats = 96 << 10;
// Products hide no more than this. Past it they would only stall, and the rows are summed apart.
constexpr double kMostFloatsPerWork = 0.03;

template <class T>
void Request(std::span<const T> values) {
  for (size_t at = 0; at < values.size(); at += 64 / sizeof(T)) __builtin_prefetch(&values[at]);
}

}  // namespace

void Feeder::Feed::Deliver(int64_t past, bool requested) {
  if (to.data != nullptr && past > delivered)
    SumInto({to, input, {delivered, past}, delivered - rows.begin, requested});
  delivered = past;
}

// A request for a page that the processor has to look up holds up all that follows it. So the pages
// of many sources are looked up together, where their waits overlap.
void Feeder::Feed::FindPages(int64_t first) const {
  for (int64_t entry = first; entry < std::min(first + kPagesAtOnce, end); ++entry) {
    __builtin_prefetch(Source(entry), 0, 2);
    __builtin_prefetch(Source(entry) + input.rows.width - 1, 0, 2);
  }
}

void Feeder::Plan(const SummedRows& input, int64_t first, Tile to) {
  const int64_t parts = to.data != nullptr ? to.columns / input.width() : 1;
  Feed feed{input, {first * parts, (first + to.rows) * parts}, to, first * parts};
  feed.listed = feed.Start(feed.rows.begin);
  feed.end = feed.Start(feed.rows.end);
  if (to.data == nullptr)
    feed.end = std::min(feed.end, feed.listed + kMostWaitingFloats / input.rows.width);
  feeds_.push_back(feed);
  if (input.matrix == nullptr) return;
  Request<int64_t>(Within(input.matrix->offsets, feed.rows));
  Request<SparseMatrix::Entry>(
      Within(input.matrix->entries, {feed.listed, std::min(feed.end, feed.listed + 1024)}));
}

void Feeder::Pace(int64_t work) {
  constexpr double kEarly = 1.05;  // So that the last rows arrive in time.
  int64_t floats = 0;
  for (const Feed& feed : feeds_) floats += (feed.end - feed.listed) * feed.input.rows.width;
  floats_per_work_ = kEarly * static_cast<double>(floats) / static_cast<double>(work + 1);
  if (floats_per_work_ > kMostFloatsPerWork) floats_per_work_ = 0;
}

PrefetchList::Cursor Feeder::Step(int64_t work) {
  for (size_t at = 0; at <= current_ && at < feeds_.size(); ++at) {
    Feed& feed = feeds_[at];
    int64_t past = feed.delivered;
    while (past < feed.rows.end && feed.Start(past + 1) <= feed.arrived) ++past;
    feed.arrived = feed.listed;
    feed.Deliver(past, true);
  }
  due_ += floats_per_work_ * static_cast<double>(work);
  for (; current_ < feeds_.size(); ++current_) {
    Feed& feed = feeds_[current_];
    const bool scattered = feed.input.matrix != nullptr || feed.input.rows.addresses != nullptr;
    for (; feed.listed < feed.end && due_ > 0 && list_.has_room(); ++feed.listed) {
      if (scattered && feed.listed % kPagesAtOnce == 0) feed.FindPages(feed.listed + kPagesAtOnce);
      list_.Add(feed.Source(feed.listed), feed.input.rows.width);
      due_ -= static_cast<double>(feed.input.rows.width);
    }
    if (feed.listed < feed.end) break;
  }
  return list_.Take();
}

void Feeder::Finish() {
  for (Feed& feed : feeds_) feed.Deliver(feed.rows.end, false);
  feeds_.clear();
  current_ = 0;
  due_ = 0;
}

}  // namespace mqgnn
