#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/report/step_record.h"
#include "trainer/run/outcome.h"

namespace mqgnn {

// What one rank did in a step, on average.
struct RankLoad {
  double seconds = 0;
  double rows = 0;
  double edges = 0;
};

// A run's results, as in summary.json. docs/training.md defines each figure.
struct Summary {
  Outcome outcome;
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

}  // namespace mqgnn
