#pragma once

#include <cstdint>
#include <span>

#include "common/device/device.h"

namespace mqgnn {

// Everything that an update reads and writes, in flat buffers of one device, so that it can be
// copied, compared and sent without knowing the model.
struct TrainingState {
  Array<float> weights;
  Array<float> moments;  // The optimiser's own.
  int64_t updates = 0;
};

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // From `weights` on the host.
  virtual TrainingState Start(Stream& stream, std::span<const float> weights) const = 0;

  // Queues one update with `scale` times `gradient`. Equal arguments give equal bits.
  virtual void Update(Stream& stream, TrainingState& state, std::span<const float> gradient,
                      float scale) const = 0;
};

// Adam as in PyTorch, with its default betas and epsilon; weight decay is added to the gradient.
class Adam : public Optimizer {
 public:
  Adam(double learning_rate, double weight_decay)
      : learning_rate_(learning_rate), weight_decay_(weight_decay) {}

  TrainingState Start(Stream& stream, std::span<const float> weights) const override;
  void Update(Stream& stream, TrainingState& state, std::span<const float> gradient,
              float scale) const override;

 private:
  double learning_rate_;
  double weight_decay_;
};

}  // namespace mqgnn
