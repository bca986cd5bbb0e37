#pragma once

#include <chrono>
#include <utility>

namespace mqgnn {

using Seconds = std::chrono::duration<double>;

// On a clock that all threads of a host share, and that is never set.
inline double SteadySeconds() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The time of day, since 1970.
inline double WallSeconds() {
  return Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

class Stopwatch {
 public:
  double seconds() const { return SteadySeconds() - start_; }

  // Starts again, and returns the time that had passed.
  double Restart() {
    const double before = std::exchange(start_, SteadySeconds());
    return start_ - before;
  }

 private:
  double start_ = SteadySeconds();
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
