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

}  // namespace mqgnn
