#include "trainer/racom/racom.h"

#include "common/base/log.h"

namespace mqgnn {

Racom::Racom(Communicator& comm, const Optimizer& optimizer, std::vector<float> weights,
             const RacomOptions& options, LossObserver observer)
    : comm_(comm),
      optimizer_(optimizer),
      options_(options),
      observer_(std::move(observer)),
      state_(optimizer.Start(std::move(weights))),
      queue_(comm, (comm.size() > 1 ? options.staleness : 0) + 1,
             state_.weights.size() + 1),  // The loss travels last.
      check_(comm) {
  AdoptFirstRank();
}

std::span<const float> Racom::ScratchWeights() {
  max_staleness_ = std::max(max_staleness_, pending());
  if (pending() == 0) return state_.weights;
  scratch_ = state_;
  for (int64_t i = 0; i < pending(); ++i) {
    const GradientQueue::Entry& entry = queue_.pending(i);
    if (entry.own_share > 0) optimizer_.Update(scratch_, entry.own, 1 / entry.own_share);
  }
  return scratch_.weights;
}

void Racom::Submit(float loss, float own_share) {
  queue_.next().back() = loss;
  queue_.Push(own_share);
  const int64_t step = state_.updates + pending();
  if (step % options_.period == 0) {
    ApplyUntil(0);
    StartCheck();  // Read at the next drain, so that it costs no round trip.
  } else {
    ApplyUntil(comm_.size() > 1 && step >= options_.lockstep_start ? options_.staleness : 0);
  }
}

void Racom::Drain() {
  ApplyUntil(0);
  StartCheck();
  FinishCheck();
}

void Racom::ApplyUntil(int64_t pending) {
  while (queue_.size() > pending) {
    const std::span<const float> sum = queue_.Pop();
    observer_(state_.updates + 1, sum.back());
    optimizer_.Update(state_, sum, 1);
  }
}

void Racom::StartCheck() {
  FinishCheck();
  if (comm_.size() > 1) check_.Start(state_.weights);
}

void Racom::FinishCheck() {
  if (check_.Finish()) return;
  ++repairs_;
  LogWarning(
      "the ranks' weights differed by step {}, so all adopt those of rank 0; suspect faulty "
      "hardware or mixed builds",
      state_.updates);
  AdoptFirstRank();
}

void Racom::AdoptFirstRank() {
  comm_.Broadcast(std::as_writable_bytes(std::span(state_.weights)), 0).get();
  comm_.Broadcast(std::as_writable_bytes(std::span(state_.moments)), 0).get();
}

}  // namespace mqgnn
