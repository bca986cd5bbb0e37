#pragma once

#include <chrono>

namespace mqgnn {

using Seconds = std::chrono::duration<double>;

class Stopwatch {
 public:
  double seconds() const { return Seconds(Clock::now() - start_).count(); }

  // Starts again, and returns the time that had passed.
  double Restart() {
    const Clock::time_point before = start_;
    start_ = Clock::now();
    return Seconds(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Measures how long a peer has been silent while we were listening. One tick counts for at most a
// second, so a process that was itself suspended does not blame its peers when it wakes.
class SilenceTimer {
 public:
  void Heard() {
    silence_ = 0;
    watch_.Restart();
  }

  // Call several times a second. Returns the seconds of silence so far.
  double Tick() {
    const double passed = watch_.Restart();
    silence_ += passed < 1 ? passed : 1;
    return silence_;
  }

 private:
  Stopwatch watch_;
  double silence_ = 0;
};

}  // namespace mqgnn
