#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "common/comm/communicator.h"
#include "trainer/engine/strategy.h"

namespace mqgnn {

// The first five add up to a step. The last two run beside them, or inside the wait for a batch.
enum class Phase : uint8_t {
  kCompute,
  kBatchWait,
  kExchangeWait,
  kGradientWait,
  kUpdate,
  kSample,
  kGather
};
using PhaseSeconds = std::array<double, 7>;

// What one rank did in a step, on average.
struct RankLoad {
  double seconds = 0;
  double rows = 0;
  double edges = 0;
};

// A run's results, as in summary.json. docs/training.md defines each figure.
struct Summary {
  std::string metric;
  std::optional<double> valid;
  std::optional<double> test;
  int64_t steps = 0;
  int64_t epochs = 0;
  int64_t best_step = 0;
  bool stopped_early = false;
  std::string strategy;
  int ranks = 1;
  int threads = 1;
  std::string device;
  std::string collectives;
  int64_t max_staleness = 0;
  int64_t sync_period = 0;
  int64_t queue_depth = 0;
  double step_seconds = 0;
  PhaseSeconds phase_seconds{};
  double compute_busy = 0;
  std::vector<double> layer_rows;
  std::vector<RankLoad> rank_loads;
  int64_t loaded_rows = 0;
  int64_t exchanged_rows = 0;
  int64_t exchanged_bytes = 0;
  int64_t remote_bytes = 0;
  int64_t remote_rows = 0;
  double cache_hit_rate = 0;
  double device_hit_rate = 0;
  int64_t bus_bytes = 0;
  int64_t peak_rss_mib = 0;
  int64_t private_mib = 0;

  std::string ToJson(bool indented) const;
  std::string WhereTimeWent() const;
};

// Adds up one rank's steps.
class StepMeter {
 public:
  explicit StepMeter(int64_t layers) : layer_rows_(layers) {}

  // `whole` spans the step on the computing stream, which need not have done it yet.
  void Add(StepWork work, Interval whole, std::vector<Interval> gradient_waits);

  // A collective, once the stream has done all steps: fills in the figures of speed, traffic and
  // memory.
  void Report(Communicator& comm, Summary& summary);

 private:
  struct Step {
    StepWork work;
    Interval whole;
    std::vector<Interval> gradient_waits;
  };

  void CountFinished();

  std::deque<Step> unfinished_;
  int64_t steps_ = 0;
  int64_t timed_steps_ = 0;
  PhaseSeconds seconds_{};
  int64_t queue_depth_ = 0;
  double busy_seconds_ = 0;
  int64_t edges_ = 0;
  Traffic traffic_;
  std::vector<int64_t> layer_rows_;
};

}  // namespace mqgnn
