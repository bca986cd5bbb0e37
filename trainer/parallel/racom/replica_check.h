#pragma once

#include <algorithm>
#include <future>
#include <span>

#include "common/comm/communicator.h"
#include "common/device/arena.h"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {

// Finds out in the background whether all ranks hold the same bits.
class ReplicaCheck {
 public:
  explicit ReplicaCheck(Communicator& comm)
      : comm_(comm),
        stream_(comm.stream()),
        own_(stream_.device().Allocate<uint64_t>(1)),
        all_(stream_.device().Allocate<uint64_t>(comm.size())),
        digests_(stream_.device().AllocatePinned<uint64_t>(comm.size())) {}
  ReplicaCheck(const ReplicaCheck&) = delete;
  ReplicaCheck& operator=(const ReplicaCheck&) = delete;
  ~ReplicaCheck() {
    if (gathered_.valid()) comm_.Abandon();
  }

  // Call Finish before starting again.
  void Start(std::span<const float> weights) {
    if (stream_.on_gpu()) {
      ArenaGpu gpu(stream_);
      Digest(gpu, weights, own_.data());
    } else {
      own_[0] = Digest(weights);
    }
    gathered_ = comm_.AllGather(std::as_bytes(own_.span()), std::as_writable_bytes(all_.span()));
  }

  // Has the stream wait for the other ranks' digests.
  void Join() {
    if (!gathered_.valid()) return;
    gathered_.get();
    stream_.Copy<uint64_t>(all_, digests_.data());
    arrived_ = stream_.Record();
  }

  // Whether the replicas agreed at the last Start, if any. The same answer on every rank.
  bool Finish() {
    Join();
    if (!arrived_) return true;
    arrived_->Await();
    arrived_.reset();
    comm_.Check();
    return std::ranges::count(digests_, digests_[0]) == comm_.size();
  }

 private:
  Communicator& comm_;
  Stream& stream_;
  Array<uint64_t> own_;
  Array<uint64_t> all_;
  Array<uint64_t> digests_;  // `all_` on the host.
  std::future<void> gathered_;
  Event arrived_;
};

}  // namespace mqgnn
