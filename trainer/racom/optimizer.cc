#include "trainer/racom/optimizer.h"

#include <cmath>

namespace mqgnn {
namespace {

constexpr double kBeta1 = 0.9;
constexpr double kBeta2 = 0.999;
constexpr float kEpsilon = 1e-8F;

// Weights that get no gradient decay towards subnormal numbers, on which processors crawl.
float Flush(float value) { return std::abs(value) < 1e-30F ? 0 : value; }

}  // namespace

TrainingState Adam::Start(std::vector<float> weights) const {
  const size_t count = weights.size();
  return {.weights = std::move(weights), .moments = std::vector<float>(2 * count)};
}

void Adam::Update(TrainingState& state, std::span<const float> gradient, float scale) const {
  const auto updates = static_cast<double>(++state.updates);
  const auto step = static_cast<float>(learning_rate_ / (1 - std::pow(kBeta1, updates)));
  const auto correction = static_cast<float>(1 / std::sqrt(1 - std::pow(kBeta2, updates)));
  const auto decay = static_cast<float>(weight_decay_);
  const size_t count = state.weights.size();
  float* weights = state.weights.data();
  float* mean = state.moments.data();
  float* square = mean + count;
  for (size_t i = 0; i < count; ++i) {
    const float g = scale * gradient[i] + decay * weights[i];
    mean[i] = Flush(mean[i] + static_cast<float>(1 - kBeta1) * (g - mean[i]));
    square[i] = Flush(square[i] + static_cast<float>(1 - kBeta2) * (g * g - square[i]));
    weights[i] =
        Flush(weights[i] - step * mean[i] / (std::sqrt(square[i]) * correction + kEpsilon));
  }
}

}  // namespace mqgnn
