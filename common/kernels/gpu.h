#pragma once

#include <cstdint>

#include "common/base/array.h"

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace mqgnn {

using CudaStream = CUstream_st*;

// Where a kernel is queued, and where it gets memory. A function that takes a Gpu returns before
// its work is done, and all its pointers and arrays are in that GPU's memory.
class Gpu {
 public:
  virtual ~Gpu() = default;

  // Also makes the GPU the calling thread's current one.
  virtual CudaStream stream() = 0;

  // Uninitialised. The Gpu owns it, and keeps it for the work queued on its stream.
  template <class T>
  Array<T> Take(int64_t count) {
    return {nullptr,
            {static_cast<T*>(TakeBytes(count * int64_t{sizeof(T)})), static_cast<size_t>(count)}};
  }

 private:
  virtual void* TakeBytes(int64_t bytes) = 0;
};

// For work whose sizes follow from earlier results. A function that takes one may wait for it.
class WaitingGpu : public Gpu {
 public:
  // Queues a copy to the GPU. `values` may be dropped at once.
  template <class T>
  Array<T> Send(std::span<const T> values) {
    if (values.empty()) return {};
    Array<T> copy = Take<T>(std::ssize(values));
    SendBytes(std::as_bytes(values), static_cast<void*>(copy.data()));
    return copy;
  }

  // Waits for a copy from the GPU, which lasts as long as what Take gives.
  template <class T>
  std::span<const T> Receive(std::span<const T> values) {
    return {static_cast<const T*>(ReceiveBytes(std::as_bytes(values))), values.size()};
  }
  int64_t ReceiveCount(const int64_t* count) { return Receive<int64_t>({count, 1})[0]; }

 private:
  virtual void SendBytes(std::span<const std::byte> bytes, void* to) = 0;
  virtual const void* ReceiveBytes(std::span<const std::byte> bytes) = 0;
};

}  // namespace mqgnn
