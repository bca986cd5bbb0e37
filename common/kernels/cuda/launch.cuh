#pragma once

#include <cuda_runtime.h>

#include "common/base/ids.h"
#include "common/base/portable.h"
#include "common/kernels/cuda/status.h"
#include "common/kernels/gpu.h"

namespace mqgnn {

inline constexpr int kLanes = 32;
inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kLanes;  // Of every block.

// Queues a kernel on `blocks` by `slices` blocks, unless that is none.
template <class... Parameters, class... Arguments>
void Launch(Gpu& gpu, int64_t blocks, int64_t slices, void (*kernel)(Parameters...),
            Arguments... arguments) {
  if (blocks == 0 || slices == 0) return;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks), static_cast<unsigned>(slices));
  config.blockDim = dim3(kThreads);
  config.stream = gpu.stream();
  CheckCuda(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

// The same with a thread for each of `count` items, and up to a block more.
template <class... Parameters, class... Arguments>
void LaunchEach(Gpu& gpu, int64_t count, void (*kernel)(Parameters...), Arguments... arguments) {
  Launch(gpu, CeilDiv(count, kThreads), 1, kernel, arguments...);
}

__device__ inline int64_t ThreadInGrid() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
__device__ inline int64_t WarpInGrid() { return ThreadInGrid() / kLanes; }
__device__ inline int Warp() { return static_cast<int>(threadIdx.x) / kLanes; }
__device__ inline int Lane() { return static_cast<int>(threadIdx.x) % kLanes; }

template <class Work>
__global__ void RunEach(Work work, int64_t count) {
  if (ThreadInGrid() < count) work(ThreadInGrid());
}

// Queues `work(i)` for each of `count` items, with a thread to each.
template <class Work>
void ForEach(Gpu& gpu, int64_t count, Work work) {
  LaunchEach(gpu, count, RunEach<Work>, work, count);
}

// How many of `count` sorted values are at most `value`.
template <class T>
__device__ int64_t CountUpTo(const T* sorted, int64_t count, int64_t value) {
  return Bisect(0, count, [&](int64_t at) { return sorted[at] <= value; });
}

// The row of a CSR structure that holds an entry.
__device__ inline int64_t RowOf(const int64_t* offsets, int64_t rows, int64_t entry) {
  return CountUpTo(offsets, rows, entry) - 1;
}

}  // namespace mqgnn
