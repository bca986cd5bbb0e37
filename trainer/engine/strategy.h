#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/device/device.h"
#include "trainer/models/model.h"

namespace mqgnn {

// Where input rows came from.
struct Traffic {
  int64_t remote_bytes = 0;
  int64_t remote_rows = 0;  // This and the next two as in FeatureRows.
  int64_t cached_rows = 0;
  int64_t fetched_rows = 0;
  int64_t input_rows = 0;
  int64_t device_hits = 0;  // This and the next as in Batch.
  int64_t bus_bytes = 0;

  Traffic operator+(const Traffic& other) const {
    return {remote_bytes + other.remote_bytes, remote_rows + other.remote_rows,
            cached_rows + other.cached_rows,   fetched_rows + other.fetched_rows,
            input_rows + other.input_rows,     device_hits + other.device_hits,
            bus_bytes + other.bus_bytes};
  }
};

// What one rank did for one step.
struct StepWork {
  float own_share = 0;  // Its share of the step's seeds.
  Interval batch_wait;  // This and the next are on the computing stream.
  Interval compute;
  double sample_seconds = 0;  // This and the next overlap earlier steps, if there are queues.
  double gather_seconds = 0;
  int64_t queue_depth = 0;
  Traffic traffic;
  std::vector<int64_t> layer_rows;  // Input layer first. Empty if it had no seeds.
};

// A way to divide a step among the ranks.
class Strategy {
 public:
  virtual ~Strategy() = default;

  // Queues this rank's terms of the next step's gradient at `weights`. Their sum over the ranks is
  // the gradient of the mean loss of the global batch.
  virtual StepWork Step(std::span<const float> weights, StepOutput output) = 0;

  // A collective, after the last step.
  virtual void Finish() = 0;
};

}  // namespace mqgnn
