#pragma once

#include "common/base/clock.h"

namespace mqgnn {

// Seconds on a clock that all threads of a host share, and that is never set.
inline double SteadySeconds() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// When a batch was in the two preparing stages, on that clock. All are 0 without such stages.
struct StageTimes {
  double sample_began = 0;
  double sample_ended = 0;
  double gather_began = 0;
  double gather_ended = 0;

  double sample_seconds() const { return sample_ended - sample_began; }
  double gather_seconds() const { return gather_ended - gather_began; }
};

}  // namespace mqgnn
