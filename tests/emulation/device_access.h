#pragma once

namespace mqgnn::emulation {

// Lets the calling thread touch device memory. Any other thread faults there, as a real host would,
// if the processor has protection keys.
void AllowDeviceAccess();

}  // namespace mqgnn::emulation
