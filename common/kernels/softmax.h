#pragma once

#include <cstdint>
#include <span>

namespace mqgnn {

// One row of logits, read as a choice among classes. Vectorised.
struct Softmax {
  // `powers`, if given, gets each class's probability times `total`.
  explicit Softmax(std::span<const float> logits, float* powers = nullptr);

  double LogProbability(float logit) const { return logit - log_total; }

  int64_t best = 0;      // The first of equals.
  double total = 0;      // One over its probability.
  double log_total = 0;  // Not finite if the logits are unusable.
};

}  // namespace mqgnn
