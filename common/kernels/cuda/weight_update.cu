#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

using Word = unsigned long long;  // The 64-bit type that atomicAdd takes.

__global__ void SumSquares(UpdateStep step) { step.SumSquares(ThreadInGrid()); }

__global__ void FindClipping(UpdateStep step) {
  if (ThreadInGrid() == 0) step.FindClipping();
}

__global__ void UpdateEach(UpdateStep step) {
  const int64_t at = step.piece.begin + ThreadInGrid();
  if (at < step.end()) step.Apply(at, step.ClippedScale());
}

__global__ void AddDigestTerms(const float* values, int64_t count, Word* digest) {
  Word sum = 2 * ThreadInGrid() < count ? DigestTerm(values, count, ThreadInGrid()) : 0;
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    sum += __shfl_down_sync(0xFFFFFFFF, sum, distance);
  }
  if (Lane() == 0) atomicAdd(digest, sum);
}

}  // namespace

void UpdateWeights(Gpu& gpu, const UpdateStep& step) {
  static_assert(UpdateStep::kNormLanes % kThreads == 0);
  if (step.clip > 0 && step.piece.begin == 0) {
    LaunchEach(gpu, UpdateStep::kNormLanes, SumSquares, step);
    LaunchEach(gpu, 1, FindClipping, step);
  }
  LaunchEach(gpu, step.end() - step.piece.begin, UpdateEach, step);
}

void Digest(Gpu& gpu, std::span<const float> values, uint64_t* digest) {
  CheckCuda(cudaMemsetAsync(digest, 0, sizeof(uint64_t), gpu.stream()), "clear memory");
  LaunchEach(gpu, CeilDiv(std::ssize(values), 2), AddDigestTerms, values.data(), std::ssize(values),
             reinterpret_cast<Word*>(digest));
}

}  // namespace mqgnn
