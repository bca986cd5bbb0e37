#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/device/device.h"
#include "common/kernels/weight_update.h"

namespace mqgnn {

// Everything that an update reads and writes, in flat buffers of one device, so that it can be
// copied, compared and sent without knowing the model.
struct TrainingState {
  Array<float> weights;
  Array<float> moments;  // The optimiser's own.
  int64_t updates = 0;
  Array<double> scratch;  // Nothing in it outlasts an update.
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

enum class Schedule : uint8_t { kConstant, kLinear, kCosine };

struct OptimizerOptions {
  double learning_rate = 0;
  double weight_decay = 0;
  UpdateRule rule = UpdateRule::kAdam;
  double momentum = 0;  // For SGD.
  double clip = 0;      // The largest norm of a gradient; 0 for no limit.
  // The rate rises evenly over the first `warmup` updates, and then falls towards 0 at `updates`.
  Schedule schedule = Schedule::kConstant;
  int64_t warmup = 0;
  int64_t updates = 0;
  double embedding_decay = 0;
  std::vector<Range> embeddings;  // The weights that get it in place of the other, in order.

  double RateAt(int64_t update) const;  // They count from 1.
};

// Adam, AdamW or SGD.
class GradientDescent : public Optimizer {
 public:
  explicit GradientDescent(const OptimizerOptions& options) : options_(options) {}

  TrainingState Start(Stream& stream, std::span<const float> weights) const override;
  void Update(Stream& stream, TrainingState& state, std::span<const float> gradient,
              float scale) const override;

 private:
  OptimizerOptions options_;
};

}  // namespace mqgnn
