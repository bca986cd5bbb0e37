#pragma once

#include <cstdint>
#include <string>

#include "common/base/clock.h"

namespace mqgnn {

// Shows how far some work is, once it has taken a while: on a terminal as a bar that is redrawn,
// and elsewhere as a line of the log every few seconds.
class Progress {
 public:
  static bool OnTerminal();

  // With a `total` of 0, it shows what is done as a count.
  Progress(std::string activity, int64_t total) : activity_(std::move(activity)), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Reach(int64_t done);
  void Advance(int64_t amount) { Reach(done_ + amount); }

  // In their place, for work that has figures of its own to show.
  bool due() const { return since_shown_.seconds() >= (OnTerminal() ? 0.2 : 3); }
  void Show(int64_t done, const std::string& text);

 private:
  std::string activity_;
  int64_t total_;
  int64_t done_ = 0;
  bool drawn_ = false;
  Stopwatch since_shown_;
};

}  // namespace mqgnn
