#pragma once

#include <future>
#include <span>
#include <vector>

#include "common/comm/communicator.h"

namespace mqgnn {

// The pipeline's third queue: gradients whose reductions are under way, oldest first. It is a fixed
// ring of reused buffers. The computing thread pushes and pops; the communicator completes each
// entry in the background through its future, so neither side takes a lock here.
class GradientQueue {
 public:
  struct Entry {
    std::vector<float> own;  // This rank's terms.
    std::vector<float> sum;
    float own_share = 0;  // This rank's share of the step's seeds.
    std::future<void> reduced;
  };

  GradientQueue(Communicator& comm, int64_t capacity, size_t length)
      : comm_(comm), ring_(capacity) {
    for (Entry& entry : ring_) {
      entry.own.resize(length);
      entry.sum.resize(length);
    }
  }
  GradientQueue(const GradientQueue&) = delete;
  GradientQueue& operator=(const GradientQueue&) = delete;
  ~GradientQueue() {
    if (size() > 0) comm_.Abandon();
  }

  int64_t size() const { return pushed_ - popped_; }
  const Entry& pending(int64_t i) const { return ring_[(popped_ + i) % std::ssize(ring_)]; }

  // The buffer to fill for the next Push. The queue must not be full.
  std::span<float> next() { return At(pushed_).own; }

  void Push(float own_share) {
    Entry& entry = At(pushed_);
    entry.own_share = own_share;
    if (comm_.size() > 1) entry.reduced = comm_.AllReduce(entry.own, entry.sum);
    ++pushed_;
  }

  // Waits for the oldest reduction. The sum is valid until next() is filled.
  std::span<const float> Pop() {
    Entry& entry = At(popped_);
    if (comm_.size() > 1) entry.reduced.get();
    ++popped_;
    return comm_.size() > 1 ? entry.sum : entry.own;
  }

 private:
  Entry& At(int64_t ticket) { return ring_[ticket % std::ssize(ring_)]; }

  Communicator& comm_;
  std::vector<Entry> ring_;
  int64_t pushed_ = 0;
  int64_t popped_ = 0;
};

}  // namespace mqgnn
