#pragma once

#include <functional>

#include "common/device/device.h"

namespace mqgnn {

// Runs `work` so that its LibTorch operations are queued on a GPU's stream. It is told the CUDA
// index of its tensors, or -1 where they are host tensors, as under emulation. It may run after
// this call has returned, so it must own what it uses, but for memory of the device.
void QueueTorchWork(Stream& stream, const std::function<void(int cuda_index)>& work);

}  // namespace mqgnn
