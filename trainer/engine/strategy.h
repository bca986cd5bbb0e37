#pragma once

#include <optional>
#include <span>
#include <vector>

#include "trainer/job/step_work.h"
#include "trainer/job/train_options.h"
#include "trainer/models/runner.h"

namespace mqgnn {

inline TrainingMode ModeOf(const TrainOptions& options) {
  return {.dropout = static_cast<float>(options.dropout),
          .precision = PrecisionNamed(options.precision),
          .fused = options.gpu_product == "fused"};
}

// A way to divide a step among the ranks.
class Strategy {
 public:
  virtual ~Strategy() = default;

  // Queues this rank's terms of the next step's gradient at `weights`. Their sum over the ranks is
  // the gradient of the mean loss of the global batch.
  virtual StepWork Step(std::span<const float> weights, StepOutput output) = 0;

  // A collective, for a strategy that evaluates by itself: the last layer's exact rows for some
  // nodes. The weights and the rows are on the host.
  virtual std::optional<std::vector<float>> LastRows(std::span<const float> /*weights*/,
                                                     std::span<const NodeId> /*nodes*/) {
    return std::nullopt;
  }

  // A collective, after the last step.
  virtual void Finish() = 0;
};

}  // namespace mqgnn
