#include "common/kernels/cuda/status.h"

#include "common/base/error.h"

namespace mqgnn {

std::string CudaProblem(cudaError_t status) {
  cudaGetLastError();
  return Format("{} ({})", cudaGetErrorString(status), cudaGetErrorName(status));
}

void CheckCuda(cudaError_t status, const char* action) {
  if (status != cudaSuccess) throw Error("CUDA failed to {}: {}", action, CudaProblem(status));
}

}  // namespace mqgnn
