#pragma once

#include <array>

#include "trainer/exchange/pass_plan.h"
#include "trainer/job/step_work.h"

namespace mqgnn {

// Takes a model through a plan, piece by piece, while rows and their gradients travel. Both calls
// are collectives, in which no value is stale. Plans and weights are on the communicator's device.
class PassRunner {
 public:
  // The references must outlive it.
  PassRunner(const Model& model, Communicator& comm, const TrainingMode& mode)
      : model_(model), comm_(comm), mode_(mode) {}

  // As Runner::Train. It returns the figures of its work.
  StepWork Train(const std::shared_ptr<const PassPlan>& plan, RandomKey dropout_key,
                 std::span<const float> weights, StepOutput output);

  // The last layer's rows that `top` reads, without dropout, on the host.
  std::vector<float> Infer(const PassPlan& plan, const Crossing& top,
                           std::span<const float> weights);

 private:
  class Pass;

  const Model& model_;
  Communicator& comm_;
  TrainingMode mode_;
  // Crossings take turns in these. All their uses are in the stream's order, so each serves at
  // once.
  std::array<Array<float>, 2> buffers_;
};

}  // namespace mqgnn
