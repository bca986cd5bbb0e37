#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "common/base/ids.h"
#include "common/base/portable.h"
#include "common/base/random.h"

namespace mqgnn {

enum class UpdateRule : uint8_t { kAdam, kAdamW, kSgd };

// One update of `count` weights, as PyTorch's optimiser of that name makes it, with its default
// betas and epsilon.
struct UpdateStep {
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr int64_t kNormLanes = 1024;

  int64_t count = 0;
  float* weights = nullptr;
  float* moments = nullptr;  // All means, then all mean squares. SGD's velocities are in the first.
  const float* gradient = nullptr;
  float scale = 1;       // Of the gradient.
  float decay = 0;       // This share of a weight is added to it; AdamW takes it off the weight.
  float rate = 0;        // With the mean's bias corrected.
  float correction = 1;  // Of the root mean square's bias.
  UpdateRule rule = UpdateRule::kAdam;
  float momentum = 0;
  float clip = 0;           // The largest norm of the scaled gradient; 0 for no limit.
  double* norms = nullptr;  // Scratch for that: kNormLanes sums of squares, and then the factor.

  // The weights to change. A step may go piece by piece, and the one from 0 takes the norm.
  Range piece{0, INT64_MAX};

  MQGNN_PORTABLE int64_t end() const { return piece.end < count ? piece.end : count; }

  // The norm is summed in the same order everywhere, so replicas keep the same bits.
  MQGNN_PORTABLE void SumSquares(int64_t lane) const {
    double sum = 0;
    for (int64_t i = lane; i < count; i += kNormLanes) sum += double{gradient[i]} * gradient[i];
    norms[lane] = sum;
  }
  MQGNN_PORTABLE void FindClipping() const {
    double sum = 0;
    for (int64_t lane = 0; lane < kNormLanes; ++lane) sum += norms[lane];
    norms[kNormLanes] = fmin(1.0, clip / (scale * sqrt(sum) + 1e-6));
  }
  MQGNN_PORTABLE float ClippedScale() const {
    return clip > 0 ? scale * static_cast<float>(norms[kNormLanes]) : scale;
  }

  MQGNN_PORTABLE void Apply(int64_t i, float clipped_scale) const {
    const float weight = weights[i];
    const bool apart = rule == UpdateRule::kAdamW;
    const float g = clipped_scale * gradient[i] + (apart ? 0 : decay) * weight;
    float& mean = moments[i];
    if (rule == UpdateRule::kSgd) {
      mean = Flush(momentum * mean + g);
      weights[i] = Flush(weight - rate * mean);
      return;
    }
    float& square = moments[count + i];
    mean = Flush(mean + static_cast<float>(1 - kBeta1) * (g - mean));
    square = Flush(square + static_cast<float>(1 - kBeta2) * (g * g - square));
    weights[i] = Flush(weight * (apart ? 1 - decay : 1) -
                       rate * mean / (sqrtf(square) * correction + 1e-8F));
  }

  // Weights that get no gradient decay towards subnormal numbers, on which processors crawl.
  MQGNN_PORTABLE static float Flush(float value) { return fabsf(value) < 1e-30F ? 0 : value; }
};

void UpdateWeights(const UpdateStep& step);

// A digest is the wrapping sum of one term for each pair of values, so the order of the sum is
// free. A change to any one value changes it.
constexpr uint64_t DigestTerm(const float* values, int64_t count, int64_t pair) {
  const uint64_t low = std::bit_cast<uint32_t>(values[2 * pair]);
  const uint64_t high = 2 * pair + 1 < count ? std::bit_cast<uint32_t>(values[2 * pair + 1]) : 0;
  return RandomKey{high << 32 | low}.Bits(pair);
}

uint64_t Digest(std::span<const float> values);

}  // namespace mqgnn
