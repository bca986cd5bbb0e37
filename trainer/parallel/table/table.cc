#include "trainer/parallel/table/table.h"

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/parallel.h"

namespace mqgnn {
namespace {

constexpr uint32_t kClean = UINT32_MAX;
constexpr int64_t kIndexBytes = 64;  // For each key of a pass: its hash table and its lists.
constexpr int64_t kStagedBytes = int64_t{64} << 20;
constexpr int64_t kFileBytes = int64_t{8} << 20;  // Mapped or buffered for the disk tier.
constexpr int64_t kFreshBytes = int64_t{16} << 20;

}  // namespace

EmbeddingTable::EmbeddingTable(const TableLayout& layout, Start start, int rank, int ranks,
                               const TableBudget& budget, Streams streams)
    : layout_(layout),
      start_(std::move(start)),
      rank_(rank),
      ranks_(ranks),
      shard_rows_(EvenShare(layout.keys, ranks, rank).size()),
      streams_(streams),
      executor_(streams.computing),
      running_(std::make_unique<Pass>(streams.preparing)),
      next_(std::make_unique<Pass>(streams.preparing)) {
  Stream& stream = streams.computing;
  const int64_t stride = layout.stride();
  if (budget.pass_keys || shard_rows_ > INT32_MAX ||
      shard_rows_ * stride * 4 > (stream.on_gpu() ? budget.device : budget.host)) {
    Divide(budget);
    return;
  }
  Array<float>& all = running_->rows = stream.device().Allocate<float>(shard_rows_ * stride);
  const int64_t at_once = stream.on_gpu() ? CeilDiv(kFreshBytes, 4 * stride) : shard_rows_;
  Array<float> staged(stream.on_gpu() ? at_once * stride : 0);
  for (const Range some : Chunks(shard_rows_, at_once)) {
    float* out = stream.on_gpu() ? staged.data() : all.data();
    ParallelFor(some.size(), 1024, [&](Range rows) {
      for (int64_t i = rows.begin; i < rows.end; ++i) Fresh(some.begin + i, out + i * stride);
    });
    if (!stream.on_gpu()) break;
    stream.Copy<float>(staged.span().first(some.size() * stride), &all[some.begin * stride]);
    stream.Finish();
  }
}

// On the host, the two passes come out of the host's own budget, and are all the cache that it
// needs. A sixth of their device's budget is for their steps.
void EmbeddingTable::Divide(const TableBudget& budget) {
  const bool on_gpu = streams_.computing.on_gpu();
  const int64_t row_bytes = 4 * layout_.stride();
  const int64_t index = DiskRows::MemoryFor(shard_rows_) + std::min(kFileBytes, budget.host / 16);
  const int64_t room = on_gpu ? budget.device : std::max<int64_t>(0, budget.host - index);
  const int64_t fit = std::clamp<int64_t>(room / 6 * 5 / (2 * (row_bytes + kIndexBytes)), 1,
                                          std::min<int64_t>(shard_rows_ + 1, 1 << 30));
  pass_keys_ = std::min(fit, budget.pass_keys.value_or(fit));
  if (!budget.pass_keys) plan_bytes_ = room / 12;
  int64_t left = budget.host;
  if (on_gpu) {
    const int64_t rows = CeilDiv(std::min(kStagedBytes, budget.host / 8 + 1), row_bytes);
    staging_ = streams_.computing.device().AllocatePinned<float>(rows * layout_.stride());
    left -= staging_.bytes() + pass_keys_ * kIndexBytes;
  } else {
    left = pass_keys_ == fit ? 0 : left - pass_keys_ * 2 * (row_bytes + kIndexBytes);
  }
  store_.emplace(RowStore::Options{shard_rows_, layout_.stride(), left, budget.folder,
                                   std::bind_front(&EmbeddingTable::Fresh, this)});
}

void EmbeddingTable::Fresh(int64_t row, float* values) const {
  std::fill(values + layout_.width, values + layout_.stride(), 0);
  if (start_.other) return start_.other(row * ranks_ + rank_, values);
  const RandomKey key = start_.key.With(row * ranks_ + rank_);
  uint64_t bits = 0;
  for (int64_t i = 0; i < layout_.width; ++i, bits >>= 16) {
    if (i % 4 == 0) bits = key.Bits(i);
    values[i] = start_.bound * (static_cast<float>(bits & 0xFFFF) * 0x1p-15F - (1 - 0x1p-16F));
  }
}

template <class Move>
void EmbeddingTable::ThroughHost(Pass& pass, bool loading, Move move) {
  const int64_t stride = layout_.stride();
  const int64_t count = std::ssize(pass.dirty);
  if (staging_.empty()) return move(Range{0, count}, pass.rows.data());
  Stream& stream = streams_.preparing;
  for (const Range piece : Chunks(count, staging_.size() / stride)) {
    float* there = pass.rows.data() + piece.begin * stride;
    if (loading) move(piece, staging_.data());
    stream.CopyBytes(loading ? staging_.data() : there, loading ? there : staging_.data(),
                     piece.size() * stride * sizeof(float));
    stream.Finish();
    if (!loading) move(piece, staging_.data());
  }
}

void EmbeddingTable::WriteBack(Pass& pass) {
  ThroughHost(pass, false, [&](Range piece, float* values) {
    std::vector<RowPlace> places;
    places.reserve(piece.size());
    for (int64_t i = piece.begin; i < piece.end; ++i, values += layout_.stride()) {
      if (pass.dirty[i] != kClean) places.push_back({pass.dirty[i], values});
    }
    store_->Write(places);
  });
  pass.dirty.clear();
}

void EmbeddingTable::OpenPass() {
  if (resident()) return;
  WriteBack(*next_);
  next_->index.reset();
  next_->memory.Reset();
  next_->index.emplace(next_->memory, pass_keys_ + pass_keys_ / 8);
}

Array<Row> EmbeddingTable::Admit(Executor& executor, std::span<const Key> keys) {
  if (!resident()) return next_->index->Insert(executor, keys);
  Array<Row> rows = executor.Take<Row>(std::ssize(keys));
  executor.Each(rows.size(), RowsAtOwner{keys.data(), static_cast<uint64_t>(ranks_), rows.data()});
  return rows;
}

void EmbeddingTable::LoadPass(int64_t keys) {
  if (resident()) return;
  Pass& pass = *next_;
  const std::span<const Key> admitted = pass.index->keys().first(keys);
  pass.earlier = pass.memory.Take<Row>(keys);
  // A step that did not fit has left its keys behind those of the running pass.
  pass.memory.Each(keys, FindKeys{running_->index ? running_->index->table() : KeyTable(),
                                  running_keys_, admitted.data(), pass.earlier.data()});
  handed_ = Download<Row>(streams_.preparing, pass.earlier);
  pass.dirty.reserve(keys);
  for (const Key key : Download<Key>(streams_.preparing, admitted))
    pass.dirty.push_back(static_cast<uint32_t>(key / ranks_));
  if (keys * layout_.stride() > pass.rows.size()) {
    pass.rows = {};
    pass.rows = streams_.computing.device().Allocate<float>(
        (keys > pass_keys_ ? keys + keys / 8 : pass_keys_) * layout_.stride());
  }
  ThroughHost(pass, true, [&](Range piece, float* values) {
    std::vector<RowPlace> places;
    places.reserve(piece.size());
    for (int64_t i = piece.begin; i < piece.end; ++i, values += layout_.stride()) {
      if (handed_[i] == kNoRow) places.push_back({pass.dirty[i], values});
    }
    store_->Read(places);
  });
  loaded_ = std::exchange(pass.dirty, {});
}

void EmbeddingTable::BeginPass() {
  if (resident()) return;
  const int64_t stride = layout_.stride();
  executor_.EachRow(std::ssize(loaded_),
                    CopyRows{{running_->rows.data(), stride, next_->earlier.data()},
                             {next_->rows.data(), stride},
                             stride});
  streams_.computing.Finish();
  for (const Row row : handed_) {
    if (row != kNoRow && !running_->dirty.empty()) running_->dirty[Index(row)] = kClean;
  }
  running_keys_ = std::ssize(loaded_);
  next_->dirty = std::exchange(loaded_, {});
  std::swap(running_, next_);
}

Array<float> EmbeddingTable::Weights(Executor& executor, std::span<const Row> rows) const {
  return executor.Pick(std::ssize(rows), {running_->rows.data(), layout_.stride(), rows.data()},
                       layout_.width);
}

void EmbeddingTable::Update(Executor& executor, std::span<const Row> rows, const float* gradient,
                            SparseStep step) {
  executor.EachRow(std::ssize(rows),
                   UpdateRows{step,
                              {running_->rows.data(), layout_.stride(), rows.data()},
                              gradient,
                              layout_.width,
                              layout_.rule});
}

// Leaves all that the passes have learned in the store.
void EmbeddingTable::Settle() {
  streams_.computing.Finish();
  WriteBack(*next_);
  WriteBack(*running_);
}

std::vector<RowPlace> EmbeddingTable::PlacesOf(std::span<const Key> keys, float* rows) const {
  std::vector<RowPlace> places(keys.size());
  for (size_t i = 0; i < keys.size(); ++i)
    places[i] = {static_cast<int64_t>(keys[i] / ranks_), rows + i * layout_.stride()};
  return places;
}

void EmbeddingTable::Read(std::span<const Key> keys, float* rows) {
  if (!resident()) {
    Settle();
    return store_->Read(PlacesOf(keys, rows));
  }
  const int64_t stride = layout_.stride();
  const Array<Row> picks = Admit(executor_, executor_.Send(keys));
  const Array<float> picked =
      executor_.Pick(picks.size(), {running_->rows.data(), stride, picks.data()}, stride);
  streams_.computing.Copy<float>(picked, rows);
  streams_.computing.Finish();
  executor_.Reset();
}

void EmbeddingTable::Write(std::span<const Key> keys, const float* rows) {
  if (!resident()) {
    Settle();
    running_keys_ = 0;
    return store_->Write(PlacesOf(keys, const_cast<float*>(rows)));
  }
  const int64_t stride = layout_.stride();
  const Array<Row> picks = Admit(executor_, executor_.Send(keys));
  const Array<float> sent = executor_.Send<float>({rows, keys.size() * stride});
  executor_.EachRow(
      picks.size(),
      CopyRows{{sent.data(), stride}, {running_->rows.data(), stride, picks.data()}, stride});
  streams_.computing.Finish();
  executor_.Reset();
}

}  // namespace mqgnn
