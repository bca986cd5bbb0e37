#pragma once

#include <deque>
#include <future>
#include <span>
#include <vector>

#include "common/comm/communicator.h"

namespace mqgnn {

// The pipeline's third queue: gradients whose reductions are under way, oldest first. Its buffers
// are on the communicator's device, and are reused. The computing thread pushes and pops; the
// communicator completes each entry in the background through its future, so neither side takes a
// lock here.
class GradientQueue {
 public:
  struct Entry {
    Array<float> own;  // This rank's terms.
    Array<float> sum;
    float own_share = 0;  // This rank's share of the step's seeds.
    std::future<void> reduced;
  };

  GradientQueue(Communicator& comm, int64_t length) : comm_(comm), length_(length) {}
  GradientQueue(const GradientQueue&) = delete;
  GradientQueue& operator=(const GradientQueue&) = delete;
  ~GradientQueue() {
    if (size() > 0) comm_.Abandon();
  }

  int64_t size() const { return std::ssize(pending_); }
  const Entry& pending(int64_t i) const { return pending_[i]; }

  // The buffer to fill for the next Push.
  std::span<float> next() {
    if (spare_.empty()) {
      Device& device = comm_.stream().device();
      spare_.push_back({device.Allocate<float>(length_), device.Allocate<float>(length_)});
    }
    return spare_.back().own;
  }

  void Push(float own_share) {
    Entry& entry = pending_.emplace_back(std::move(spare_.back()));
    spare_.pop_back();
    entry.own_share = own_share;
    if (comm_.size() > 1) entry.reduced = comm_.AllReduce(entry.own, entry.sum);
  }

  // Has the communicator's stream wait for the oldest reduction. The sum is valid until next() is
  // filled.
  std::span<const float> Pop() {
    if (comm_.size() > 1) pending_.front().reduced.get();
    const Entry& entry = spare_.emplace_back(std::move(pending_.front()));
    pending_.pop_front();
    return comm_.size() > 1 ? entry.sum.span() : entry.own.span();
  }

 private:
  Communicator& comm_;
  int64_t length_;
  std::deque<Entry> pending_;
  std::vector<Entry> spare_;
};

}  // namespace mqgnn
