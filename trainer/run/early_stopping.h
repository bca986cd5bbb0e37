#pragma once

#include <cstdint>
#include <optional>

namespace mqgnn {

struct Score {
  double metric = 0;  // Higher is better.
  double loss = 0;
};

// Follows validation scores. The metric picks the best, and the loss breaks ties, which are common
// on a small validation set.
class EarlyStopping {
 public:
  // Stops after `patience` evaluations in a row without a new best; 0 never stops.
  explicit EarlyStopping(int64_t patience) : patience_(patience) {}

  // Returns whether `score` is the best so far.
  bool Observe(const Score& score) {
    const bool better = !best_ || score.metric > best_->metric ||
                        (score.metric == best_->metric && score.loss < best_->loss);
    if (better) best_ = score;
    since_best_ = better ? 0 : since_best_ + 1;
    return better;
  }

  bool exhausted() const { return patience_ > 0 && since_best_ >= patience_; }
  const std::optional<Score>& best() const { return best_; }

 private:
  int64_t patience_;
  int64_t since_best_ = 0;
  std::optional<Score> best_;
};

}  // namespace mqgnn
