#include "trainer/racom/sync_controller.h"

#include <algorithm>
#include <cmath>

namespace mqgnn {
namespace {

constexpr int64_t kWindow = 10;
constexpr size_t kLatenciesKept = 5;
constexpr double kTolerableWait = 0.02;     // As a share of the time.
constexpr double kNegligibleLatency = 0.2;  // In steps.
constexpr int64_t kCalmWindowsPerRaise = 5;

}  // namespace

void SyncController::Observe(const Step& step) {
  window_.loss += step.loss;
  window_.squared_loss += step.loss * step.loss;
  window_.busy_seconds += step.busy_seconds;
  window_.waiting_seconds += step.waiting_seconds;
  if (step.latency_seconds > 0) latencies_.push_back(step.latency_seconds);
  if (latencies_.size() > kLatenciesKept) latencies_.pop_front();
  if (++steps_ % kWindow != 0) return;
  Decide();
  window_ = {};
}

// By a tenth and by three standard errors, against a running mean of the windows before.
bool SyncController::LossRose() {
  const double mean = window_.loss / kWindow;
  const double variance = std::max(0.0, window_.squared_loss / kWindow - mean * mean);
  const double usual = usual_loss_.value_or(mean);
  usual_loss_ = usual + (mean - usual) / 4;
  return mean - usual > std::max(usual / 10, 3 * std::sqrt(variance / (kWindow - 1)));
}

void SyncController::Decide() {
  const bool rose = LossRose();
  if (rose) {
    ceiling_ = std::max<int64_t>(1, staleness_ / 2);
    calm_windows_ = 0;
  } else if (++calm_windows_ % kCalmWindowsPerRaise == 0) {
    ceiling_ = std::min(ceiling_ + 1, kMostStaleness);
  }
  const bool waiting =
      window_.waiting_seconds > kTolerableWait * (window_.busy_seconds + window_.waiting_seconds);
  if (options_.adapt_staleness && steps_ >= kStepsAtFirstStaleness && !latencies_.empty()) {
    // The least of several, because a busy host only ever adds to a measurement.
    const double steps = std::ranges::min(latencies_) * kWindow / (window_.busy_seconds + 1e-9);
    const double least = std::max(1.0, std::ceil(steps));
    const double most = std::ceil(1 + steps - kNegligibleLatency);
    const auto wanted = static_cast<double>(staleness_ + (waiting ? 1 : 0));
    staleness_ = static_cast<int64_t>(
        std::min({std::max(wanted, least), most, static_cast<double>(ceiling_)}));
  }
  if (options_.adapt_period && rose) {
    period_ = std::max(period_ / 2, options_.period);
  } else if (options_.adapt_period && waiting) {
    period_ = std::min(2 * period_, kLongestPeriod);
  }
}

}  // namespace mqgnn
