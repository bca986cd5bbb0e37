#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "common/base/portable.h"
#include "common/base/random.h"

namespace mqgnn {

// One update of `count` weights by Adam, with PyTorch's default betas and epsilon.
struct AdamStep {
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;

  int64_t count = 0;
  float* weights = nullptr;
  float* moments = nullptr;  // All means, then all mean squares.
  const float* gradient = nullptr;
  float scale = 1;       // Of the gradient.
  float decay = 0;       // This share of a weight is added to it.
  float rate = 0;        // With the mean's bias corrected.
  float correction = 1;  // Of the root mean square's bias.

  MQGNN_PORTABLE void Apply(int64_t i) const {
    float& mean = moments[i];
    float& square = moments[count + i];
    const float g = scale * gradient[i] + decay * weights[i];
    mean = Flush(mean + static_cast<float>(1 - kBeta1) * (g - mean));
    square = Flush(square + static_cast<float>(1 - kBeta2) * (g * g - square));
    weights[i] = Flush(weights[i] - rate * mean / (sqrtf(square) * correction + 1e-8F));
  }

  // Weights that get no gradient decay towards subnormal numbers, on which processors crawl.
  MQGNN_PORTABLE static float Flush(float value) { return fabsf(value) < 1e-30F ? 0 : value; }
};

void AdamUpdate(const AdamStep& step);

// A digest is the wrapping sum of one term for each pair of values, so the order of the sum is
// free. A change to any one value changes it.
constexpr uint64_t DigestTerm(const float* values, int64_t count, int64_t pair) {
  const uint64_t low = std::bit_cast<uint32_t>(values[2 * pair]);
  const uint64_t high = 2 * pair + 1 < count ? std::bit_cast<uint32_t>(values[2 * pair + 1]) : 0;
  return RandomKey{high << 32 | low}.Bits(pair);
}

uint64_t Digest(std::span<const float> values);

}  // namespace mqgnn
