#pragma once

#include <algorithm>
#include <array>
#include <future>
#include <span>

#include "common/base/checksum.h"
#include "common/comm/communicator.h"

namespace mqgnn {

// Finds out in the background whether all ranks hold the same bits.
class ReplicaCheck {
 public:
  explicit ReplicaCheck(Communicator& comm) : comm_(comm), digests_(comm.size()) {}
  ReplicaCheck(const ReplicaCheck&) = delete;
  ReplicaCheck& operator=(const ReplicaCheck&) = delete;
  ~ReplicaCheck() {
    if (gathered_.valid()) comm_.Abandon();
  }

  // Call Finish before starting again.
  void Start(std::span<const float> weights) {
    own_[0] = Checksum().Add(std::as_bytes(weights)).value();
    gathered_ = comm_.AllGather(std::as_bytes(std::span(own_)),
                                std::as_writable_bytes(std::span(digests_)));
  }

  // Whether the replicas agreed at the last Start, if any. The same answer on every rank.
  bool Finish() {
    if (!gathered_.valid()) return true;
    gathered_.get();
    return std::ranges::count(digests_, own_[0]) == comm_.size();
  }

 private:
  Communicator& comm_;
  std::array<uint64_t, 1> own_{};
  std::vector<uint64_t> digests_;
  std::future<void> gathered_;
};

}  // namespace mqgnn
