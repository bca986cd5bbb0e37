#pragma once

#include <mutex>

#include "trainer/data/batch_buffers.h"
#include "trainer/job/accelerator.h"

namespace mqgnn {

// A GPU that PyTorch computes on. What we queue for PyTorch goes to its current stream, which the
// script names before each call. It is never destroyed, as threads that were left behind may use
// it.
class ScriptGpu {
 public:
  // `whereabouts` are those of PyTorch's tensors there, for DLPack.
  ScriptGpu(int index, std::pair<int, int> whereabouts, CudaStream stream);

  FollowingStream& stream() const { return *stream_; }
  std::pair<int, int> whereabouts() const { return whereabouts_; }
  const std::shared_ptr<BatchBuffers>& buffers() const { return buffers_; }

  // For one call's kernels. All are in one order, so the next call can take the same memory.
  Gpu& Scratch();

  // A collective, which connects the ranks unless it has done so with these options.
  const Accelerator& Connect(const JobOptions& options);

 private:
  std::unique_ptr<Device> device_;
  std::unique_ptr<FollowingStream> stream_;
  std::pair<int, int> whereabouts_;
  std::shared_ptr<BatchBuffers> buffers_;
  ArenaGpu scratch_;
  std::unique_ptr<Communicator> lane_;
  std::array<Accelerator, 2> connected_;  // Without NCCL, and with it if it can be had.
};

// A buffer that goes back once its last user has gone. Safe to call from many threads.
class SharedBuffer {
 public:
  SharedBuffer(ScriptGpu& gpu, std::shared_ptr<BatchBuffers> buffers)
      : gpu_(gpu), buffers_(std::move(buffers)), buffer_(buffers_->Acquire()) {}
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;
  ~SharedBuffer();

  ScriptGpu& gpu() const { return gpu_; }

  // Returns what `fill` makes of the buffer, on the buffer's own stream.
  auto Fill(auto fill) {
    const std::scoped_lock lock(mutex_);
    filled_ = true;
    return fill(buffer_);
  }

  // Notes where that work ends, so that HandOver need not wait for other batches on that stream.
  void Seal();

  // Makes PyTorch's stream wait for all that has been filled in.
  void HandOver();

 private:
  ScriptGpu& gpu_;
  std::shared_ptr<BatchBuffers> buffers_;
  BatchBuffer& buffer_;
  std::mutex mutex_;
  bool filled_ = false;  // Since the last seal.
  Event sealed_;         // Null once PyTorch's stream waits for it.
};

}  // namespace mqgnn
