#pragma once

#include <cstdint>

// Marks arithmetic that is written once, for the CPU and for CUDA kernels. A constexpr function
// needs no mark.
#ifdef __CUDACC__
#define MQGNN_PORTABLE __host__ __device__
#else
#define MQGNN_PORTABLE
#endif

namespace mqgnn {

// The first number in [low, high) for which `before` is false, or else `high`. The searches of
// <algorithm> go wrong in a kernel, without a word from nvcc.
template <class Before>
constexpr int64_t Bisect(int64_t low, int64_t high, Before before) {
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    before(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

}  // namespace mqgnn
