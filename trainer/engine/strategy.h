#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mqgnn {

// What one rank did for one step.
struct StepWork {
  float loss = 0;       // Its terms of the global mean.
  float own_share = 0;  // Its share of the step's seeds.
  double compute_seconds = 0;
  double batch_wait_seconds = 0;
  double sample_seconds = 0;  // This and the next overlap earlier steps, if there are queues.
  double gather_seconds = 0;
  int64_t queue_depth = 0;
  int64_t remote_bytes = 0;
  int64_t remote_rows = 0;  // As in FeatureRows.
  int64_t cached_rows = 0;
  std::vector<int64_t> layer_rows;  // Input layer first. Empty if it had no seeds.
};

// A way to divide a step among the ranks.
class Strategy {
 public:
  virtual ~Strategy() = default;

  // Writes this rank's terms of the next step's gradient at `weights`. Their sum over the ranks is
  // the gradient of the mean loss of the global batch.
  virtual StepWork Step(std::span<const float> weights, std::span<float> gradient) = 0;
};

}  // namespace mqgnn
