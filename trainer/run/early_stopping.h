#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

namespace mqgnn {

struct Score {
  double metric = 0;  // Higher is better. NaN where the examples do not define it.
  double loss = 0;
};

// Follows validation scores. The metric picks the best, and the loss breaks ties, which are common
// on a small validation set.
class EarlyStopping {
 public:
  struct State {
    std::optional<Score> best;
    int64_t since_best;
  };

  // Stops after `patience` evaluations in a row without a new best; 0 never stops.
  explicit EarlyStopping(int64_t patience, State state = {}) : patience_(patience), state_(state) {}

  // Returns whether `score` is the best so far.
  bool Observe(const Score& score) {
    auto& [best, since_best] = state_;
    const bool tied = best && (score.metric == best->metric || std::isnan(score.metric));
    const bool better = !best || (tied ? score.loss < best->loss : score.metric > best->metric);
    if (better) best = score;
    since_best = better ? 0 : since_best + 1;
    return better;
  }

  bool exhausted() const { return patience_ > 0 && state_.since_best >= patience_; }
  const State& state() const { return state_; }

 private:
  int64_t patience_;
  State state_;
};

}  // namespace mqgnn
