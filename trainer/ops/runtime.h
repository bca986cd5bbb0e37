#pragma once

namespace mqgnn {

// Makes LibTorch and our kernels compute on `threads` cores for the calling thread, and makes
// tensors take their memory from the pool, so that a steady step touches no fresh page.
void ConfigureCompute(int threads);

}  // namespace mqgnn
