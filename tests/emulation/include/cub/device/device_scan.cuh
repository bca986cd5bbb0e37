#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <utility>

#include "tests/emulation/emulation.h"

namespace cub {

struct DeviceScan {
  template <class T>
  static cudaError_t ExclusiveSum(void* scratch, size_t& bytes, const T* in, T* out, int64_t count,
                                  cudaStream_t stream) {
    if (scratch == nullptr) {
      bytes = 100 + count / 10;
      return cudaSuccess;
    }
    mqgnn::emulation::Add(&mqgnn::emulation::Counts::launches);
    mqgnn::emulation::Enqueue(stream, [=] {
      std::memset(scratch, 0xFF, bytes);
      T sum = 0;
      for (int64_t i = 0; i < count; ++i) out[i] = std::exchange(sum, sum + in[i]);
    });
    return cudaSuccess;
  }
};

}  // namespace cub
