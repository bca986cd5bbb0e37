#include "trainer/parallel/table/executor.h"

#include <numeric>

#include "common/base/error.h"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {

void Executor::Each(int64_t count, const ItemKernel& kernel) {
  buffer_ ? RunItems(*buffer_, kernel, count) : RunItems(kernel, count);
}

void Executor::EachRow(int64_t count, const TeamKernel& kernel) {
  buffer_ ? RunTeams(*buffer_, kernel, count) : RunTeams(kernel, count);
}

Array<float> Executor::Pick(int64_t count, PickedRows<const float> rows, int64_t width) {
  Array<float> picked = Take<float>(count * width);
  EachRow(count, CopyRows{rows, {picked.data(), width}, width});
  return picked;
}

Array<float> Executor::Multiply(const SparseMatrix& matrix, const float* input, int64_t width) {
  Array<float> product = Take<float>(matrix.rows() * width);
  const RowsView rows{.data = input, .width = width};
  buffer_ ? SparseProduct(*buffer_, matrix, rows, product.data())
          : SparseProduct(matrix, rows, product.data());
  return product;
}

SparseMatrix Executor::Transposed(const SparseMatrix& matrix) {
  return buffer_ ? Transpose(*buffer_, matrix) : Transpose(matrix);
}

SparseMatrix Executor::Selection(std::span<const Row> rows, int64_t columns) {
  const int64_t count = std::ssize(rows);
  SparseMatrix matrix{columns, Take<int64_t>(count + 1), Take<SparseMatrix::Entry>(count)};
  Each(count + 1, WriteSelection{rows.data(), count, matrix.offsets.data(), matrix.entries.data()});
  return matrix;
}

int64_t Executor::PrefixSums(Array<int64_t>& counts) {
  if (buffer_) {
    AddUp(*buffer_, counts);
    return Read(counts.end() - 1);
  }
  counts[counts.size() - 1] = 0;
  std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), int64_t{0});
  return counts[counts.size() - 1];
}

int64_t Executor::Insert(const KeyTable& table, int64_t held, std::span<const Key> keys,
                         Row* rows) {
  return buffer_ ? Read(InsertKeys(*buffer_, table, held, keys, rows))
                 : InsertKeys(table, held, keys, rows);
}

KeyTable::Slot* Executor::Clear(Array<KeyTable::Slot>& slots) {
  const std::span<std::byte> bytes = std::as_writable_bytes(slots.span());
  buffer_ ? SetAllBits(*buffer_, bytes) : std::fill(bytes.begin(), bytes.end(), std::byte{0xFF});
  return slots.data();
}

Array<Row> KeyIndex::Insert(Executor& executor, std::span<const Key> keys) {
  if (const int64_t most = size_ + std::ssize(keys); most > keys_.size() || slots_.empty())
    Grow(executor, std::max({most, least_room_, keys_.size() * 3 / 2}));
  Array<Row> rows = executor.Take<Row>(std::ssize(keys));
  size_ += executor.Insert(table_, size_, keys, rows.data());
  return rows;
}

void KeyIndex::Grow(Executor& executor, int64_t room) {
  Narrow<int32_t>(room, "the number of keys in a step or a pass");
  const Array<Key> held = TakeKeys();
  slots_ = home_->Take<KeyTable::Slot>(room + room / 2 + 1);
  keys_ = home_->Take<Key>(room);
  table_ = {home_->Clear(slots_), slots_.size(), keys_.data()};
  if (size_ > 0) executor.Insert(table_, 0, held, executor.Take<Row>(size_).data());
}

Array<Key> KeyIndex::TakeKeys() {
  keys_.Truncate(size_);
  return std::move(keys_);
}

}  // namespace mqgnn
