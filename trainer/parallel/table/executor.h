#pragma once

#include <optional>

#include "common/kernels/embedding/kernels.h"
#include "trainer/data/batch_buffers.h"

namespace mqgnn {

// Runs the embedding kernels on a stream, so that one piece of code serves the host and a GPU. On
// the host an array owns its memory; on a GPU it is valid until Reset. For one thread at a time.
class Executor {
 public:
  explicit Executor(Stream& stream) : stream_(stream) {
    if (stream.on_gpu()) buffer_.emplace(stream);
  }

  Stream& stream() const { return stream_; }
  int64_t device_bytes() { return buffer_ ? buffer_->taken().device : 0; }
  // No other stream may still use an array, and what was sent must have arrived.
  void Reset() {
    if (buffer_) buffer_->Reset();
  }

  template <class T>
  Array<T> Take(int64_t count) {
    return buffer_ ? buffer_->Take<T>(count) : Array<T>(count);
  }
  template <class T>
  Array<T> Send(std::span<const T> values) {
    return buffer_ ? buffer_->Send(values) : Array<T>::CopyOf(values);
  }

  void Each(int64_t count, const ItemKernel& kernel);
  void EachRow(int64_t count, const TeamKernel& kernel);

  // An array of the given rows, each `width` wide.
  Array<float> Pick(int64_t count, PickedRows<const float> rows, int64_t width);
  Array<float> Multiply(const SparseMatrix& matrix, const float* input, int64_t width);
  SparseMatrix Transposed(const SparseMatrix& matrix);
  // The matrix that picks those of `columns` rows. Its transpose adds up the picks of each.
  SparseMatrix Selection(std::span<const Row> rows, int64_t columns);

  // The rest wait for the stream, and copy one number to the host.

  // Replaces each count by the sum of those before it, and returns the last of these.
  int64_t PrefixSums(Array<int64_t>& counts);
  // As InsertKeys.
  int64_t Insert(const KeyTable& table, int64_t held, std::span<const Key> keys, Row* rows);

  KeyTable::Slot* Clear(Array<KeyTable::Slot>& slots);  // This one does not.

 private:
  int64_t Read(const int64_t* number) { return buffer_->Receive<int64_t>({number, 1})[0]; }

  Stream& stream_;
  std::optional<BatchBuffer> buffer_;  // Only for a GPU.
};

// Numbers distinct keys 0, 1, 2... in order of first appearance.
class KeyIndex {
 public:
  // Its table comes from `home`, which must outlive it, and at first has room for `room` keys.
  explicit KeyIndex(Executor& home, int64_t room = 0) : home_(&home), least_room_(room) {}

  // The rows come from `executor`, which must have the home's stream.
  Array<Row> Insert(Executor& executor, std::span<const Key> keys);

  int64_t size() const { return size_; }
  std::span<const Key> keys() const { return keys_.span().first(size_); }  // Until the next Insert.
  const KeyTable& table() const { return table_; }

  // Ends its use.
  Array<Key> TakeKeys();

 private:
  void Grow(Executor& executor, int64_t room);

  Executor* home_;
  int64_t least_room_;
  Array<KeyTable::Slot> slots_;
  Array<Key> keys_;
  KeyTable table_;
  int64_t size_ = 0;
};

}  // namespace mqgnn
