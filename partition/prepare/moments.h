#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace mqgnn {

// Beside features of size 1, one of this root mean square leaves a model little else to see.
inline constexpr double kLargeFeature = 30;

// Of one feature, by Welford's method.
struct Moments {
  void Add(double value) {
    const double step = value - mean;
    mean += step / static_cast<double>(++count);
    squares += step * (value - mean);
    bits &= value == 0 || value == 1;
  }

  double variance() const { return squares / static_cast<double>(std::max<int64_t>(count, 1)); }
  bool large() const { return std::hypot(mean, std::sqrt(variance())) > kLargeFeature; }

  int64_t count = 0;
  double mean = 0;
  double squares = 0;
  bool bits = true;
};

}  // namespace mqgnn
