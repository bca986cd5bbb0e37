#pragma once

#include "common/device/device.h"
#include "trainer/commands/checks/check.h"

namespace mqgnn {

// The vectorised kernels against plain loops.
Checks CpuKernelChecks();

// The CUDA kernels against plain loops, or against the CPU where that must give the same bits. The
// stream must outlive them.
Checks GpuKernelChecks(Stream& stream);

}  // namespace mqgnn
