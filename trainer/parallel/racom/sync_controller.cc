#include "trainer/parallel/racom/sync_controller.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace mqgnn {
namespace {

constexpr int64_t kWindow = 10;
constexpr int64_t kLatencyMemory = 60;  // Steps.
constexpr size_t kLeastLatencies = 3;
constexpr double kSchedulingSeconds = 0.001;  // This much of a latency is the hosts' own,
constexpr double kCrowdedSeconds = 0.008;     // and this much where ranks wait for a core.
constexpr double kNegligibleLatency = 0.2;    // This and the next are in steps.
constexpr double kLatencyWorthHiding = 0.03;
constexpr double kTolerableWait = 0.02;  // This and the next are shares of the time.
constexpr double kSuspiciousWait = 0.3;
constexpr int64_t kCalmWindowsPerRaise = 5;

}  // namespace

void SyncController::Observe(const Step& step) {
  window_.loss += step.loss;
  window_.squared_loss += step.loss * step.loss;
  window_.busy_seconds += step.busy_seconds;
  window_.waiting_seconds += step.waiting_seconds;
  if (step.latency_seconds > 0) latencies_.push_back({steps_, step.latency_seconds});
  if (++steps_ % kWindow != 0) return;
  if (!std::exchange(skips_window_, false)) Decide();
  window_ = {};
}

void SyncController::Restore(int64_t steps, const State& state) {
  steps_ = steps;
  // A window that began before is made up of fewer steps than it seems.
  skips_window_ = steps % kWindow != 0;
  ceiling_ = std::clamp<int64_t>(state.ceiling, 1, kMostStaleness);
  if (options_.adapt_staleness)
    staleness_ = std::clamp<int64_t>(state.staleness, 0, kMostStaleness);
  if (options_.adapt_period)
    period_ = std::max(std::min(state.period, kLongestPeriod), options_.period);
}

// By a tenth and by three standard errors, against a running mean of the windows before.
bool SyncController::LossRose() {
  const double mean = window_.loss / kWindow;
  const double variance = std::max(0.0, window_.squared_loss / kWindow - mean * mean);
  const double usual = usual_loss_.value_or(mean);
  usual_loss_ = usual + (mean - usual) / 4;
  return mean - usual > std::max(usual / 10, 3 * std::sqrt(variance / (kWindow - 1)));
}

// The least of the recent ones, because a busy host only ever adds to a measurement.
double SyncController::LatencyInSteps() {
  while (latencies_.size() > kLeastLatencies && latencies_.front().step < steps_ - kLatencyMemory) {
    latencies_.pop_front();
  }
  if (latencies_.empty()) return 0;
  const double seconds = std::ranges::min(latencies_, {}, &Latency::seconds).seconds;
  const double own = options_.crowded ? kCrowdedSeconds : kSchedulingSeconds;
  return std::max(0.0, seconds - own) * kWindow / (window_.busy_seconds + 1e-9);
}

void SyncController::Decide() {
  const bool rose = LossRose();
  if (rose) {
    ceiling_ = std::max<int64_t>(1, staleness_ / 2);
    calm_windows_ = 0;
  } else if (++calm_windows_ % kCalmWindowsPerRaise == 0) {
    ceiling_ = std::min(ceiling_ + 1, kMostStaleness);
  }
  const double total = window_.busy_seconds + window_.waiting_seconds;
  const bool waiting = window_.waiting_seconds > kTolerableWait * total;
  const double latency = LatencyInSteps();
  if (options_.adapt_staleness) staleness_ = std::max<int64_t>(staleness_, 1);
  if (options_.adapt_staleness && steps_ >= kStepsAtFirstStaleness) {
    // One step at a time. The last gives back the room for unequal steps that the latency took.
    const bool raise = waiting || static_cast<double>(staleness_) < latency;
    const double most = std::min<double>(std::ceil(1 + latency - kNegligibleLatency), ceiling_);
    staleness_ = std::min(staleness_ + (raise ? 1 : 0), static_cast<int64_t>(most));
    const bool measured = !latencies_.empty() && latencies_.back().step >= steps_ - kWindow / 2;
    if (!measured && window_.waiting_seconds > kSuspiciousWait * total) {
      probe_step_ = steps_ + kMostStaleness + 1 + lag_;  // No rank is past it yet.
    }
  }
  if (options_.adapt_staleness && latency < kLatencyWorthHiding) staleness_ = 0;
  if (options_.adapt_period) {
    // Whether drains this far apart take more than their share of the time.
    const auto costly = [&](int64_t period) {
      return latency > kTolerableWait * static_cast<double>(period);
    };
    if (rose || !costly(period_ / 2)) {
      period_ = std::max(period_ / 2, options_.period);
    } else if (waiting && costly(period_)) {
      period_ = std::min(2 * period_, kLongestPeriod);
    }
  }
}

}  // namespace mqgnn
