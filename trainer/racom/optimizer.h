#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mqgnn {

// Everything that an update reads and writes, in flat buffers, so that it can be copied, compared
// and sent without knowing the model.
struct TrainingState {
  std::vector<float> weights;
  std::vector<float> moments;  // The optimiser's own.
  int64_t updates = 0;
};

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  virtual TrainingState Start(std::vector<float> weights) const = 0;

  // One update with `scale` times `gradient`. Equal arguments give equal bits.
  virtual void Update(TrainingState& state, std::span<const float> gradient, float scale) const = 0;
};

// Adam as in PyTorch, with its default betas and epsilon; weight decay is added to the gradient.
class Adam : public Optimizer {
 public:
  Adam(double learning_rate, double weight_decay)
      : learning_rate_(learning_rate), weight_decay_(weight_decay) {}

  TrainingState Start(std::vector<float> weights) const override;
  void Update(TrainingState& state, std::span<const float> gradient, float scale) const override;

 private:
  double learning_rate_;
  double weight_decay_;
};

}  // namespace mqgnn
