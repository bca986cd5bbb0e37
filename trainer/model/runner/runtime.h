#pragma once

#include <string>

#include "common/device/device.h"
#include "common/kernels/views.h"

namespace mqgnn {

// Makes LibTorch and our kernels compute on `threads` cores for the calling thread, and makes
// tensors take their memory from the pool, so that a steady step touches no fresh page.
void ConfigureCompute(int threads);

// out = left x the transpose of right, in float32. On the host, the calling thread does it alone.
void MultiplyByTranspose(Stream& stream, MatrixView<const float> left,
                         MatrixView<const float> right, float* out);

std::string TorchVersion();

}  // namespace mqgnn
