#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/device/device.h"

namespace mqgnn {

struct GpuInfo {
  std::string name;
  std::string bus_id;  // The same in every process of a host, whatever CUDA_VISIBLE_DEVICES says.
  int capability = 0;  // 90 for 9.0.
  int64_t memory = 0;
  std::vector<int> peers;  // The other visible GPUs whose memory it can read.
};

// What this process can see, by index. If that is nothing, it throws an Error with the cause.
std::vector<GpuInfo> ListGpus();

// Throws an Error with the cause if it cannot run our kernels. The device must outlive its streams.
std::unique_ptr<Device> OpenGpu(int index);

// Queues its work on streams that another library owns.
class FollowingStream : public Stream {
 public:
  // Goes on in `other`, which first waits for all that was queued so far.
  virtual void Follow(CudaStream other) = 0;
};
std::unique_ptr<FollowingStream> FollowStream(Device& gpu, CudaStream stream);

// "runtime 12.9, driver 13.0", or why there are none.
std::string CudaVersions();

}  // namespace mqgnn
