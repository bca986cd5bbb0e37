#pragma once

#include <cuda_runtime.h>

#include <string>

namespace mqgnn {

// Why a call failed. It also clears the error, which LibTorch would take for its own.
std::string CudaProblem(cudaError_t status);

// Throws an Error unless the call succeeded. A kernel's fault shows in whichever call comes later.
void CheckCuda(cudaError_t status, const char* action);

}  // namespace mqgnn
