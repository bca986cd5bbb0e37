#pragma once

#include <algorithm>
#include <cmath>

#include "common/base/ids.h"

namespace mqgnn {

// Chooses the length of each pass, so that passes are alike and nearly full. A pass's *load* is the
// share of the hard limit that it takes on the fullest rank.
class PassSmoothing {
 public:
  // The even share of the `remaining` steps in the fewest passes that fit. Until a pass has been
  // seen, all of them: the hard limit then closes the first.
  int64_t StepsOfNext(int64_t remaining) const {
    if (load_per_step_ == 0) return remaining;
    const double fit = std::clamp(std::floor(kAim / load_per_step_), 1.0, 1e15);
    return CeilDiv(remaining, CeilDiv(remaining, static_cast<int64_t>(fit)));
  }

  void Observe(int64_t steps, double load) {
    const double seen = load / static_cast<double>(steps);
    load_per_step_ =
        load_per_step_ == 0 ? seen : load_per_step_ + kWeight * (seen - load_per_step_);
  }

 private:
  static constexpr double kAim = 0.98;
  static constexpr double kWeight = 0.25;  // Of the latest pass in the moving average.

  double load_per_step_ = 0;
};

}  // namespace mqgnn
