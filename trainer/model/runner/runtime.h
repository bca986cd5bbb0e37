#pragma once

#include <string>

#include "common/kernels/views.h"

namespace mqgnn {

// Makes LibTorch and our kernels compute on `threads` cores for the calling thread, and makes
// tensors take their memory from the pool, so that a steady step touches no fresh page.
void ConfigureCompute(int threads);

// out = left x the transpose of right, on the host and by the calling thread.
void MultiplyByTranspose(MatrixView<const float> left, MatrixView<const float> right, float* out);

std::string TorchVersion();

}  // namespace mqgnn
