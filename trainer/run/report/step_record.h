#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "common/base/ids.h"
#include "trainer/data/step_work.h"

namespace mqgnn {

// The first five add up to a step. The next two run beside them, or inside the wait for a batch.
// The last lies between steps: evaluation and checkpoints.
enum class Phase : uint8_t {
  kCompute,
  kBatchWait,
  kExchangeWait,
  kGradientWait,
  kUpdate,
  kSample,
  kGather,
  kPause
};
inline constexpr std::array kPhaseNames = {"compute",       "batch_wait", "exchange_wait",
                                           "gradient_wait", "update",     "sample",
                                           "gather",        "pause"};
using PhaseSeconds = std::array<double, Index(Phase::kPause)>;

inline double StepSeconds(const PhaseSeconds& seconds) {
  return std::reduce(seconds.begin(), seconds.begin() + Index(Phase::kSample));
}

// When a rank was in a phase, in SteadySeconds.
struct PhaseSpan {
  Phase phase;
  int64_t step;
  double begin;
  double end;
};

// What one rank did in some steps, added up.
struct StepTotals {
  int64_t steps = 0;
  PhaseSeconds seconds{};
  double busy_seconds = 0;  // As StepWork::BusySeconds.
  int64_t rows = 0;         // This and the next are of all layers.
  int64_t edges = 0;
  Traffic traffic;

  StepTotals& operator+=(const StepTotals& other) {
    steps += other.steps;
    for (size_t i = 0; i < seconds.size(); ++i) seconds[i] += other.seconds[i];
    busy_seconds += other.busy_seconds;
    rows += other.rows;
    edges += other.edges;
    traffic = traffic + other.traffic;
    return *this;
  }

  double PerStep(auto total) const {
    return steps > 0 ? static_cast<double>(total) / static_cast<double>(steps) : 0;
  }
};

// One step of one rank, or several that were timed together.
struct StepRecord {
  int64_t step = 0;  // The last of them, from 1.
  StepTotals totals;
  int64_t queue_depth = 0;
  int64_t staleness = 0;
  double begin = 0;  // This and the next are in SteadySeconds.
  double end = 0;
  std::vector<PhaseSpan> spans;
};

}  // namespace mqgnn
