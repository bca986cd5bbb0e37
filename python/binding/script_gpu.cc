#include "python/binding/script_gpu.h"

#include "common/base/log.h"
#include "python/binding/bindings.h"

namespace mqgnn {

ScriptGpu::ScriptGpu(int index, std::pair<int, int> whereabouts, CudaStream stream)
    : device_(OpenGpu(index)),
      stream_(FollowStream(*device_, stream)),
      whereabouts_(std::move(whereabouts)),
      buffers_(std::make_shared<BatchBuffers>(*stream_)),
      scratch_(*stream_) {}

Gpu& ScriptGpu::Scratch() {
  scratch_.arena().Reset();
  return scratch_;
}

const Accelerator& ScriptGpu::Connect(const JobOptions& options) {
  Accelerator& gpu = connected_[options.nccl ? 1 : 0];
  if (gpu.comm) return gpu;
  if (!lane_) lane_ = World().NewLane();
  gpu.info = ListGpus().at(device_->index());
  ConnectGpus(World(), *lane_, options, *stream_, gpu);
  if (gpu.collectives == "nccl") gpu.comm = World().WatchOver(std::move(gpu.comm));
  return gpu;
}

// A batch that was never used may still have work on its own stream.
SharedBuffer::~SharedBuffer() {
  try {
    HandOver();
    buffers_->Release(buffer_);
  } catch (const Error& error) {
    LogWarning("{}", error.what());
  }
}

void SharedBuffer::Seal() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(filled_, false)) sealed_ = buffer_.queue().Record();
}

void SharedBuffer::HandOver() {
  Seal();
  const std::scoped_lock lock(mutex_);
  if (!sealed_) return;
  gpu_.stream().WaitFor(sealed_);
  sealed_ = nullptr;
}

}  // namespace mqgnn
