#pragma once

#include <functional>
#include <span>

#include "common/base/clock.h"
#include "common/comm/communicator.h"
#include "trainer/racom/gradient_queue.h"
#include "trainer/racom/optimizer.h"
#include "trainer/racom/replica_check.h"
#include "trainer/racom/sync_controller.h"

namespace mqgnn {

// Shares gradients while later steps compute: stages 6 and 7 of the pipeline.
//
// The true state takes only the reduced sums, in the same order on every rank, so replicas are
// identical whenever nothing is pending. Gradients are taken at scratch weights: the true state
// advanced by this rank's own pending gradients, which stand in for the sums still under way.
// Unless the options adapt, nothing depends on timing, so a run can be repeated.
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
  const SyncController& controller() const { return controller_; }
  double waiting_seconds() const { return waiting_seconds_; }  // For other ranks, in all.
  int64_t max_staleness() const { return max_staleness_; }
  int64_t repairs() const { return repairs_; }  // How often replicas were found to differ.

 private:
  void ApplyUntil(int64_t pending);
  void Apply(std::span<const float> sum);
  void StartCheck();
  void FinishCheck();
  void AdoptFirstRank();

  Communicator& comm_;
  const Optimizer& optimizer_;
  RacomOptions options_;
  SyncController controller_;
  LossObserver observer_;
  TrainingState state_;
  TrainingState scratch_;
  GradientQueue queue_;
  ReplicaCheck check_;
  Stopwatch since_scratch_;
  double waiting_seconds_ = 0;
  double last_wait_ = 0;  // These three are of the last Submit, and travel with the next.
  double last_drain_ = 0;
  double last_probe_ = 0;
  int64_t max_staleness_ = 0;
  int64_t repairs_ = 0;
};

}  // namespace mqgnn
