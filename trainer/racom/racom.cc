#include "trainer/racom/racom.h"

#include "common/base/log.h"

namespace mqgnn {

namespace {

// Figures that are summed with each gradient, and follow it. Every rank has its own place for the
// last, and leaves the others at zero.
enum Figure : uint8_t { kLoss, kBusySeconds, kWaitingSeconds, kProbeSeconds, kDrainSeconds };

}  // namespace

Racom::Racom(Communicator& comm, const Optimizer& optimizer, std::vector<float> weights,
             const RacomOptions& options, LossObserver observer)
    : comm_(comm),
      optimizer_(optimizer),
      options_(options),
      controller_(options),
      observer_(std::move(observer)),
      state_(optimizer.Start(std::move(weights))),
      queue_(comm, state_.weights.size() + kDrainSeconds + comm.size()),
      check_(comm) {
  AdoptFirstRank();
}

std::span<const float> Racom::ScratchWeights() {
  since_scratch_.Restart();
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
  const std::span<float> figures = queue_.next().subspan(state_.weights.size());
  std::ranges::fill(figures, 0.0F);
  figures[kLoss] = loss;
  figures[kBusySeconds] = static_cast<float>(since_scratch_.seconds());
  figures[kWaitingSeconds] = static_cast<float>(last_wait_);
  figures[kProbeSeconds] = static_cast<float>(last_probe_);
  figures[kDrainSeconds + comm_.rank()] = static_cast<float>(last_drain_);
  queue_.Push(own_share);

  // The controller has seen the same sums on every rank by now, so the collectives match.
  const int64_t step = state_.updates + pending();
  const bool drain = controller_.DrainsAt(step);
  const bool overlap = !drain && comm_.size() > 1 && step >= options_.lockstep_start;
  const double waited_before = waiting_seconds_;
  ApplyUntil(overlap ? controller_.staleness() : 0);
  const double drained = waiting_seconds_;
  if (drain) {
    // Read at the next drain, so that it costs no round trip, unless one is to be timed.
    StartCheck();
    if (options_.adapt_staleness) FinishCheck();
  }
  last_wait_ = waiting_seconds_ - waited_before;
  last_drain_ = drain ? drained - waited_before : 0;
  last_probe_ = waiting_seconds_ - drained;
}

void Racom::Drain() {
  ApplyUntil(0);
  StartCheck();
  FinishCheck();
}

void Racom::ApplyUntil(int64_t pending) {
  while (queue_.size() > pending) {
    const Stopwatch watch;
    const std::span<const float> sum = queue_.Pop();
    waiting_seconds_ += watch.seconds();
    Apply(sum);
  }
}

void Racom::Apply(std::span<const float> sum) {
  const std::span<const float> figures = sum.subspan(state_.weights.size());
  observer_(state_.updates + 1, figures[kLoss]);
  optimizer_.Update(state_, sum, 1);
  // Waiting for a late rank is no latency. So take the drain of the rank that waited least, which
  // shows a lack of bandwidth; or the check, which all ranks began together, if that took longer.
  const auto ranks = static_cast<float>(comm_.size());
  const float latency =
      std::max(std::ranges::min(figures.subspan(kDrainSeconds)), figures[kProbeSeconds] / ranks);
  controller_.Observe({.loss = figures[kLoss],
                       .busy_seconds = figures[kBusySeconds] / ranks,
                       .waiting_seconds = figures[kWaitingSeconds] / ranks,
                       .latency_seconds = latency});
}

void Racom::StartCheck() {
  FinishCheck();
  if (comm_.size() > 1) check_.Start(state_.weights);
}

void Racom::FinishCheck() {
  const Stopwatch watch;
  const bool identical = check_.Finish();
  waiting_seconds_ += watch.seconds();
  if (identical) return;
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
