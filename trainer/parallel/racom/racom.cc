#include "trainer/parallel/racom/racom.h"

#include "common/base/log.h"

namespace mqgnn {
namespace {

// Figures that are summed with each gradient, and follow it. Every rank has its own place for the
// last, and leaves the others at zero.
enum Figure : uint8_t {
  kLoss,
  kBusySeconds,
  kWaitingSeconds,
  kProbeSeconds,
  kCheckpoint,
  kStop,
  kDrainSeconds
};

}  // namespace

Racom::Racom(Communicator& comm, const Optimizer& optimizer, std::span<const float> weights,
             const RacomOptions& options, LossObserver observer)
    : comm_(comm),
      stream_(comm.stream()),
      optimizer_(optimizer),
      options_(options),
      controller_(options, StepsAhead(stream_)),
      observer_(std::move(observer)),
      state_(optimizer.Start(stream_, weights)),
      scratch_(comm.size() > 1 ? optimizer.Start(stream_, weights) : TrainingState()),
      rounds_(StepsAhead(stream_) + 1),
      queue_(comm, state_.weights.size() + figures()),
      check_(comm),
      step_began_(stream_.Record()) {
  const int64_t most_applied = std::max(options.staleness, SyncController::kMostStaleness) + 1;
  for (Round& round : rounds_) {
    round.sent = stream_.device().AllocatePinned<float>(figures());
    round.received = stream_.device().AllocatePinned<float>(most_applied * figures());
  }
  AdoptFirstRank();
}

void Racom::Restore(int64_t updates, std::span<const float> moments,
                    const SyncController::State& sync) {
  state_.moments = Upload(stream_, moments);
  state_.updates = observed_steps_ = updates;
  controller_.Restore(updates, sync);
}

int64_t Racom::figures() const { return int64_t{kDrainSeconds} + comm_.size(); }

std::span<const float> Racom::ScratchWeights() {
  step_began_ = stream_.Record();
  max_staleness_ = std::max(max_staleness_, pending());
  if (pending() == 0) return state_.weights;
  stream_.Copy<float>(state_.weights, scratch_.weights.data());
  stream_.Copy<float>(state_.moments, scratch_.moments.data());
  scratch_.updates = state_.updates;
  for (int64_t i = 0; i < pending(); ++i) {
    const GradientQueue::Entry& entry = queue_.pending(i);
    if (entry.own_share > 0) optimizer_.Update(stream_, scratch_, entry.own, 1 / entry.own_share);
  }
  return scratch_.weights;
}

Racom::Waits Racom::Submit(float own_share, Requests requests) {
  Round& round = OpenRound();
  round.busy = {step_began_, stream_.Record()};
  const Timings timings = std::exchange(timings_, {});
  std::ranges::fill(round.sent, 0.0F);
  round.sent[kBusySeconds] = static_cast<float>(timings.busy);
  round.sent[kWaitingSeconds] = static_cast<float>(timings.waiting);
  round.sent[kProbeSeconds] = static_cast<float>(timings.probe);
  round.sent[kCheckpoint] = requests.checkpoint ? 1 : 0;
  round.sent[kStop] = requests.stop ? 1 : 0;
  round.sent[kDrainSeconds + comm_.rank()] = static_cast<float>(timings.drain);
  stream_.Copy<float>(round.sent.span().subspan(kBusySeconds), LossBuffer() + kBusySeconds);
  queue_.Push(own_share);

  // The controller has seen the same sums on every rank by now, so the collectives match.
  const int64_t step = state_.updates + pending();
  round.drains = comm_.size() > 1 && controller_.DrainsAt(step);
  const bool overlap = !round.drains && comm_.size() > 1 && step >= options_.lockstep_start;
  ApplyUntil(overlap ? controller_.staleness() : 0, round);
  if (round.drains) {
    FinishCheck(round);
    check_.Start(state_.weights);
    // Left for the next drain, it costs no round trip. But one may have to be timed; and a GPU must
    // have sent the result by then, or reading it would wait for that step.
    if (options_.adapt_staleness || stream_.on_gpu()) JoinCheck(round);
  }
  return CloseRound(round, StepsAhead(stream_));
}

Racom::Waits Racom::Drain() {
  Round& round = OpenRound();
  ApplyUntil(0, round);
  if (comm_.size() > 1) {
    FinishCheck(round);
    check_.Start(state_.weights);
    FinishCheck(round);
  }
  return CloseRound(round, 0);
}

Racom::Round& Racom::OpenRound() {
  Round& round = rounds_[opened_++ % rounds_.size()];
  round = {.sent = std::move(round.sent), .received = std::move(round.received)};
  return round;
}

Racom::Waits Racom::CloseRound(Round& round, int64_t unread) {
  round.end = stream_.Record();
  while (opened_ - read_ > unread) Read(rounds_[read_++ % rounds_.size()]);
  Waits waits = round.for_sums;
  waits.insert(waits.end(), round.for_checks.begin(), round.for_checks.end());
  return waits;
}

void Racom::Read(const Round& round) {
  round.end->Await();
  comm_.Check();
  if (round.busy.end) {
    const double sums = TotalSeconds(round.for_sums);
    const double checks = TotalSeconds(round.for_checks);
    timings_ = {.busy = round.busy.seconds(),
                .waiting = sums + checks,
                .drain = round.drains ? sums : 0,
                .probe = checks};
  }
  const auto ranks = static_cast<float>(comm_.size());
  for (int64_t i = 0; i < round.applied; ++i) {
    const std::span<const float> sum = round.received.span().subspan(i * figures(), figures());
    observer_(++observed_steps_, sum[kLoss]);
    requests_.checkpoint |= sum[kCheckpoint] > 0;
    requests_.stop |= sum[kStop] > 0;
    // Waiting for a late rank is no latency. So take the drain of the rank that waited least, which
    // shows a lack of bandwidth; or the check, which all ranks began together, if that took longer.
    const float latency =
        std::max(std::ranges::min(sum.subspan(kDrainSeconds)), sum[kProbeSeconds] / ranks);
    controller_.Observe({.loss = sum[kLoss],
                         .busy_seconds = sum[kBusySeconds] / ranks,
                         .waiting_seconds = sum[kWaitingSeconds] / ranks,
                         .latency_seconds = latency});
  }
}

void Racom::ApplyUntil(int64_t pending, Round& round) {
  while (queue_.size() > pending) {
    const Event before = stream_.Record();
    const std::span<const float> sum = queue_.Pop();
    round.for_sums.push_back({before, stream_.Record()});
    stream_.Copy(sum.last(figures()), &round.received[round.applied++ * figures()]);
    optimizer_.Update(stream_, state_, sum, 1);
  }
}

void Racom::JoinCheck(Round& round) {
  const Event before = stream_.Record();
  check_.Join();
  round.for_checks.push_back({before, stream_.Record()});
}

void Racom::FinishCheck(Round& round) {
  JoinCheck(round);
  if (check_.Finish()) return;
  ++repairs_;
  LogWarning(
      "the ranks' weights differed by step {}, so all adopt those of rank 0; suspect faulty "
      "hardware or mixed builds",
      state_.updates);
  AdoptFirstRank();
}

void Racom::AdoptFirstRank() {
  if (comm_.size() == 1) return;
  comm_.Broadcast(std::as_writable_bytes(state_.weights.span()), 0).get();
  comm_.Broadcast(std::as_writable_bytes(state_.moments.span()), 0).get();
}

}  // namespace mqgnn
