#pragma once

#include <cstdint>
#include <string>

#include "common/base/clock.h"

namespace mqgnn {

// Shows how far a piece of work is, once it has taken a while: on a terminal in a line that is
// redrawn, and elsewhere in the log.
class Activity {
 public:
  // With a `total` of 0, it shows what is done as a count.
  Activity(std::string activity, int64_t total) : activity_(std::move(activity)), total_(total) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  void Reach(int64_t done);
  void Advance(int64_t amount) { Reach(done_ + amount); }

 private:
  std::string activity_;
  int64_t total_;
  int64_t done_ = 0;
  bool drawn_ = false;
  Stopwatch since_shown_;
};

}  // namespace mqgnn
