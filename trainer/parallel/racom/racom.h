#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/comm/communicator.h"
#include "trainer/parallel/racom/gradient_queue.h"
#include "trainer/parallel/racom/optimizer.h"
#include "trainer/parallel/racom/replica_check.h"
#include "trainer/parallel/racom/sync_controller.h"

namespace mqgnn {

// Shares gradients while later steps compute: stages 6 and 7 of the pipeline.
//
// The true state takes only the reduced sums, in the same order on every rank, so replicas are
// identical whenever nothing is pending. Gradients are taken at scratch weights: the true state
// advanced by this rank's own pending gradients, which stand in for the sums still under way.
// Unless the options adapt, nothing depends on timing, so a run can be repeated.
//
// Each step: write the gradient at ScratchWeights() into GradientBuffer(), and the loss into
// LossBuffer(), then Submit. Every rank must make the same calls.
//
// All buffers are on the communicator's device, and all work is queued on its stream. The host
// learns losses and timings StepsAhead() steps late, so it never waits for the step that it queued.
class Racom {
 public:
  // Told each step's global loss, in order, after its update. Steps count from 1. If it throws, it
  // does so on every rank.
  using LossObserver = std::function<void(int64_t step, float loss)>;
  // When the stream waited for other ranks.
  using Waits = std::vector<Interval>;

  // What one rank asks of all. It travels with a gradient, so all learn of it at the same step.
  struct Requests {
    bool checkpoint;
    bool stop;
  };

  // Starts every rank from rank 0's `weights`. The references must outlive this object.
  Racom(Communicator& comm, const Optimizer& optimizer, std::span<const float> weights,
        const RacomOptions& options, LossObserver observer);

  // Goes on from a drained state, of which the constructor was given the weights. `moments` are on
  // the host, and the same on every rank.
  void Restore(int64_t updates, std::span<const float> moments, const SyncController::State& sync);

  std::span<const float> ScratchWeights();
  std::span<float> GradientBuffer() { return queue_.next().first(state_.weights.size()); }
  float* LossBuffer() { return queue_.next().data() + state_.weights.size(); }

  // The gradient and the loss are this rank's terms of the global mean, over `own_share` of the
  // seeds.
  Waits Submit(float own_share, Requests requests = {});

  // Those of any rank that have arrived since the last call.
  Requests TakeRequests() { return std::exchange(requests_, {}); }

  // Applies all that is pending, waits for it, and makes sure that the replicas are identical.
  Waits Drain();

  const TrainingState& state() const { return state_; }
  int64_t pending() const { return queue_.size(); }
  const SyncController& controller() const { return controller_; }
  int64_t max_staleness() const { return max_staleness_; }
  int64_t repairs() const { return repairs_; }  // How often replicas were found to differ.

 private:
  // What one Submit or Drain sends to the device, and gets back.
  struct Round {
    Array<float> sent;      // The figures that follow the gradient.
    Array<float> received;  // Those of each sum that was applied.
    int64_t applied = 0;
    Interval busy;
    Waits for_sums;
    Waits for_checks;
    bool drains = false;
    Event end;
  };

  // Of the last round that was read. They travel with the next gradient.
  struct Timings {
    double busy = 0;
    double waiting = 0;
    double drain = 0;
    double probe = 0;
  };

  int64_t figures() const;
  Round& OpenRound();
  Waits CloseRound(Round& round, int64_t unread);
  void Read(const Round& round);
  void ApplyUntil(int64_t pending, Round& round);
  void JoinCheck(Round& round);
  void FinishCheck(Round& round);
  void AdoptFirstRank();

  Communicator& comm_;
  Stream& stream_;
  const Optimizer& optimizer_;
  RacomOptions options_;
  SyncController controller_;
  LossObserver observer_;
  TrainingState state_;
  TrainingState scratch_;
  std::vector<Round> rounds_;  // A ring.
  GradientQueue queue_;        // This and the next go first, and abandon what is open.
  ReplicaCheck check_;
  Event step_began_;
  Timings timings_;
  Requests requests_{};
  int64_t opened_ = 0;  // This and the next count rounds.
  int64_t read_ = 0;
  int64_t observed_steps_ = 0;
  int64_t max_staleness_ = 0;
  int64_t repairs_ = 0;
};

}  // namespace mqgnn
