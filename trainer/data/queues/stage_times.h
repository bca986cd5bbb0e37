#pragma once

#include "common/base/clock.h"

namespace mqgnn {

// When a batch was in the two preparing stages, in SteadySeconds. All are 0 without such stages.
struct StageTimes {
  double sample_began = 0;
  double sample_ended = 0;
  double gather_began = 0;
  double gather_ended = 0;

  double sample_seconds() const { return sample_ended - sample_began; }
  double gather_seconds() const { return gather_ended - gather_began; }
};

}  // namespace mqgnn
