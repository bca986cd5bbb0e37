#pragma once

#include <array>

#include "trainer/data/step_work.h"
#include "trainer/parallel/strategies/step_plan.h"

namespace mqgnn {

// Takes a model through a plan, piece by piece, while rows and their gradients travel. Both calls
// are collectives, in which no value is stale. Plans and weights are on the communicator's device.
class StepRunner {
 public:
  // The references must outlive it.
  StepRunner(const Model& model, Communicator& comm, const TrainingMode& mode)
      : model_(model), comm_(comm), mode_(mode) {}

  // As Runner::Train. It returns the figures of its work.
  StepWork Train(const std::shared_ptr<const StepPlan>& plan, RandomKey dropout_key,
                 std::span<const float> weights, StepOutput output);

  // The last layer's rows that `top` reads, without dropout, on the host.
  std::vector<float> Infer(const StepPlan& plan, const Crossing& top,
                           std::span<const float> weights);

 private:
  class Step;

  const Model& model_;
  Communicator& comm_;
  TrainingMode mode_;
  // Crossings take turns in these. All their uses are in the stream's order, so each serves at
  // once.
  std::array<Array<float>, 2> buffers_;
};

}  // namespace mqgnn
