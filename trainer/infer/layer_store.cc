#include "trainer/infer/layer_store.h"

#include "common/base/chunks.h"
#include "common/base/parallel.h"
#include "common/comm/lists.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestExchange = int64_t{8} << 20;
constexpr int64_t kRowsPerTask = 1 << 12;

int64_t RowsInExchange(Communicator& comm, int64_t width, int64_t memory) {
  const int64_t bytes =
      std::min(kLargestExchange, std::ranges::min(GatherValues(comm, memory)) / 32);
  return std::max<int64_t>(1, bytes / comm.size() / (4 * width + 32));
}

}  // namespace

LayerStore::LayerStore(const Setup& setup)
    : comm_(setup.comm),
      owners_(setup.owners),
      nodes_(setup.nodes),
      width_(setup.width),
      rows_at_once_(RowsInExchange(comm_, width_, setup.memory)) {
  const int64_t rows = nodes_.in_order.size();
  if (FitsMemory(rows, width_, setup.memory)) {
    values_ = Array<float>(rows * width_);
  } else {
    disk_ = std::make_unique<DiskRows>(setup.folder, rows, width_, false);
  }
}

void LayerStore::Spill(int64_t first, MatrixView<const float> rows) {
  std::vector<RowPlace> places(rows.rows);
  for (int64_t i = 0; i < rows.rows; ++i) places[i] = {first + i, const_cast<float*>(rows.row(i))};
  disk_->Write(places);
}

void LayerStore::Read(std::span<const Wanted> rows) const {
  std::vector<RowPlace> places(disk_ ? rows.size() : 0);
  ParallelFor(std::ssize(rows), kRowsPerTask, [&](Range some) {
    for (int64_t at = some.begin; at < some.end; ++at) {
      const int64_t place = nodes_.PlaceOf(rows[at].node);
      if (disk_) places[at] = {place, rows[at].to};
      if (!disk_) std::copy_n(&values_[place * width_], width_, rows[at].to);
    }
  });
  if (!places.empty()) disk_->Read(places);
}

LayerStore::State LayerStore::Busiest(State own) const {
  return std::ranges::max(GatherValues(comm_, own));
}

Inputs LayerStore::LocateHere(std::span<const NodeId> nodes) const {
  Array<const float*> addresses(std::ssize(nodes));
  ParallelFor(addresses.size(), kRowsPerTask, [&](Range some) {
    constexpr int64_t kAhead = 64;
    const float* values = values_.data();
    const int64_t width = width_;
    if (const int32_t* places = nodes_.places.data(); places != nullptr && nodes_.all && !disk_) {
      for (int64_t at = some.begin; at < some.end; ++at) {
        __builtin_prefetch(places + Index(nodes[std::min(at + kAhead, some.end - 1)]));
        addresses[at] = values + places[Index(nodes[at])] * width;
      }
      return;
    }
    std::array<int64_t, kAhead> numbers;  // Their places are requested together.
    for (const Range few : Chunks(some, kAhead)) {
      for (int64_t at = 0; at < few.size(); ++at) {
        const NodeId node = nodes[few.begin + at];
        numbers[at] = !disk_ && nodes_.numbers.Has(node) ? nodes_.numbers.NumberOf(node) : -1;
        __builtin_prefetch(nodes_.places.data() +
                           (nodes_.places.empty() ? 0 : std::max<int64_t>(numbers[at], 0)));
      }
      for (int64_t at = 0; at < few.size(); ++at)
        addresses[few.begin + at] =
            numbers[at] < 0 ? nullptr : values + nodes_.PlaceAt(numbers[at]) * width;
    }
  });
  Inputs found;
  found.types.push_back({.addresses = std::move(addresses), .width = width_});
  return found;
}

Inputs LayerStore::Locate(std::span<const NodeId> nodes) {
  Inputs found = LocateHere(nodes);
  Array<const float*>& addresses = found.types[0].addresses;
  Array<float> copies(std::ranges::count(addresses, nullptr) * width_);
  std::vector<std::vector<Wanted>> by_rank(comm_.size());
  float* to = copies.data();
  for (int64_t at = 0; at < addresses.size(); ++at) {
    if (addresses[at] != nullptr) continue;
    addresses[at] = to;
    by_rank[owners_.PlaceOf(nodes[at]).rank].push_back({nodes[at], std::exchange(to, to + width_)});
  }
  std::vector<std::span<const Wanted>> left(by_rank.begin(), by_rank.end());
  const std::span<const Wanted> own = std::exchange(left[comm_.rank()], {});
  // A rank stays until all have theirs. Otherwise they would wait for the end of its computation.
  const auto is_empty = [](auto wanted) { return wanted.empty(); };
  while (Busiest(std::ranges::all_of(left, is_empty) ? State::kComputing : State::kAsking) ==
         State::kAsking) {
    std::vector<std::span<const Wanted>> now;
    for (std::span<const Wanted>& wanted : left) {
      now.push_back(wanted.first(std::min(std::ssize(wanted), rows_at_once_)));
      wanted = wanted.subspan(now.back().size());
    }
    Exchange(now);
  }
  Read(own);
  found.received.push_back({.data = copies.ShareBytes()});
  return found;
}

void LayerStore::Serve() {
  for (State all = Busiest(State::kDone); all != State::kDone; all = Busiest(State::kDone)) {
    if (all == State::kAsking) Exchange(std::vector<std::span<const Wanted>>(comm_.size()));
  }
}

void LayerStore::Exchange(const std::vector<std::span<const Wanted>>& wanted) {
  Lists<NodeId> asking;
  for (const auto& rows : wanted) {
    std::ranges::transform(rows, std::back_inserter(asking.values), &Wanted::node);
    asking.starts.push_back(std::ssize(asking.values));
  }
  const Lists<NodeId> asked = SwapLists(comm_, asking);
  const int64_t leaving = std::ssize(asked.values) * width_;
  Array<float> buffers(leaving + std::ssize(asking.values) * width_);
  std::vector<Wanted> given;
  given.reserve(asked.values.size());
  for (float* to = buffers.data(); const NodeId node : asked.values)
    given.push_back({node, std::exchange(to, to + width_)});
  Read(given);
  comm_
      .AllToAll(RowExchange(buffers.data(), asked.starts, buffers.data() + leaving, asking.starts,
                            width_, buffers.owner()))
      .get();
  for (const float* next = buffers.data() + leaving; const auto& rows : wanted) {
    for (const Wanted& row : rows) std::copy_n(std::exchange(next, next + width_), width_, row.to);
  }
}

}  // namespace mqgnn
