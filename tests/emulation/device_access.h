#pragma once

namespace mqgnn::emulation {

// Device memory can be touched only while one of these lives, as it does while a stream works. So
// the host faults there, as a real one would, unless some stream happens to be working just then.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace mqgnn::emulation
