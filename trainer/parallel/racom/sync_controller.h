#pragma once

#include <cstdint>
#include <deque>
#include <optional>

namespace mqgnn {

struct RacomOptions {
  // Reductions that may be pending while a gradient is taken. 0 is lockstep.
  int64_t staleness = 1;
  int64_t period = 4;  // Steps between drains.
  // First steps, taken in lockstep. While Adam's moments are young, each update is as long as it
  // can be; a scratch step on one rank's classes then overshoots, and units die for good.
  int64_t lockstep_start = 10;
  // Whether the first two are only where the run starts.
  bool adapt_staleness = false;
  bool adapt_period = false;
  bool crowded = false;  // Ranks take turns on cores, so one that waits gives way to another.
};

// Adapts RaCoM's staleness and period. It reads no clock: every rank feeds it the same reduced
// figures in the same order, and so all reach the same decisions without a further message.
//
// Stale gradients cost accuracy, so both stay as low as hides the network, and neither rises for a
// rank that is merely slow. Where a reduction takes under 3% of a step, there is no staleness.
// If the loss rises by more than its noise, both are cut.
class SyncController {
 public:
  static constexpr int64_t kMostStaleness = 4;
  static constexpr int64_t kLongestPeriod = 256;
  static constexpr int64_t kStepsAtFirstStaleness = 50;

  struct Step {
    double loss = 0;
    double busy_seconds = 0;  // This and the next are means over the ranks.
    double waiting_seconds = 0;
    double latency_seconds = 0;  // What a reduction itself takes, or zero if it was not measured.
  };

  // What it has decided. The timings behind that may not hold for the next job.
  struct State {
    int64_t staleness = 0;
    int64_t period = 0;
    int64_t ceiling = kMostStaleness;
  };

  // A step is observed up to `lag` steps after its update.
  explicit SyncController(const RacomOptions& options, int64_t lag = 0)
      : options_(options), lag_(lag), staleness_(options.staleness), period_(options.period) {}

  void Observe(const Step& step);

  State state() const { return {staleness_, period_, ceiling_}; }
  // Goes on after `steps`. What does not adapt stays as the options have it.
  void Restore(int64_t steps, const State& state);

  int64_t staleness() const { return staleness_; }
  int64_t period() const { return period_; }
  // Whether to drain after `step`: each period, and once more when ranks wait so long that the
  // latency should be measured again.
  bool DrainsAt(int64_t step) const { return step % period_ == 0 || step == probe_step_; }

 private:
  // Sums over the steps since the last decision.
  struct Window {
    double loss = 0;
    double squared_loss = 0;
    double busy_seconds = 0;
    double waiting_seconds = 0;
  };

  struct Latency {
    int64_t step;
    double seconds;
  };

  bool LossRose();
  double LatencyInSteps();
  void Decide();

  RacomOptions options_;
  int64_t lag_;
  int64_t staleness_;
  int64_t period_;
  int64_t steps_ = 0;
  Window window_;
  bool skips_window_ = false;
  std::deque<Latency> latencies_;
  int64_t probe_step_ = 0;
  std::optional<double> usual_loss_;
  int64_t ceiling_ = kMostStaleness;  // Lowered when the loss rises, and slowly raised again.
  int64_t calm_windows_ = 0;
};

}  // namespace mqgnn
