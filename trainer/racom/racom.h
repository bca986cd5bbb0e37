#pragma once

#include <functional>
#include <span>

#include "common/comm/communicator.h"
#include "trainer/racom/gradient_queue.h"
#include "trainer/racom/optimizer.h"
#include "trainer/racom/replica_check.h"

namespace mqgnn {

struct RacomOptions {
  int64_t staleness =
      1;               // Reductions that may be pending while a gradient is taken. 0 is lockstep.
  int64_t period = 4;  // Steps between drains.

  // First steps, taken in lockstep. While Adam's moments are young, each update is as long as it
  // can be; a scratch step on one rank's classes then overshoots, and units die for good.
  int64_t lockstep_start = 10;
};

// Shares gradients while later steps compute: stages 6 and 7 of the pipeline.
//
// The true state takes only the reduced sums, in the same order on every rank, so replicas are
// identical whenever nothing is pending. Gradients are taken at scratch weights: the true state
// advanced by this rank's own pending gradients, which stand in for the sums still under way.
// Nothing depends on timing, so a run can be repeated.
//
// Each step: write the gradient at ScratchWeights() into GradientBuffer(), then Submit. Every rank
// must make the same calls.
class Racom {
 public:
  // Told each step's global loss, in order, just before its update. Steps count from 1. If it
  // throws, it does so on every rank, and the update is not applied.
  using LossObserver = std::function<void(int64_t step, float loss)>;

  // Starts every rank from rank 0's `weights`. The references must outlive this object.
  Racom(Communicator& comm, const Optimizer& optimizer, std::vector<float> weights,
        const RacomOptions& options, LossObserver observer);

  std::span<const float> ScratchWeights();
  std::span<float> GradientBuffer() { return queue_.next().first(state_.weights.size()); }

  // The gradient and `loss` are this rank's terms of the global mean, over `own_share` of the
  // seeds.
  void Submit(float loss, float own_share);

  // Applies all that is pending, and makes sure that the replicas are identical.
  void Drain();

  const TrainingState& state() const { return state_; }
  int64_t pending() const { return queue_.size(); }
  int64_t max_staleness() const { return max_staleness_; }
  int64_t repairs() const { return repairs_; }  // How often replicas were found to differ.

 private:
  void ApplyUntil(int64_t pending);
  void StartCheck();
  void FinishCheck();
  void AdoptFirstRank();

  Communicator& comm_;
  const Optimizer& optimizer_;
  RacomOptions options_;
  LossObserver observer_;
  TrainingState state_;
  TrainingState scratch_;
  GradientQueue queue_;
  ReplicaCheck check_;
  int64_t max_staleness_ = 0;
  int64_t repairs_ = 0;
};

}  // namespace mqgnn
