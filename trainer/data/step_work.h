#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <vector>

#include "common/base/clock.h"
#include "common/device/device.h"

namespace mqgnn {

// Where a step's rows came from.
struct Traffic {
  int64_t remote_bytes = 0;
  int64_t remote_rows = 0;  // This and the next two as in FeatureRows.
  int64_t cached_rows = 0;
  int64_t fetched_rows = 0;
  int64_t input_rows = 0;      // Repeats included, as in the next.
  int64_t device_hits = 0;     // Those that a device's caches had.
  int64_t bus_bytes = 0;       // Of the others.
  int64_t loaded_rows = 0;     // Distinct input rows; not counted if they never pass the host.
  int64_t exchanged_rows = 0;  // This and the next came from other ranks.
  int64_t exchanged_bytes = 0;

  Traffic operator+(const Traffic& other) const {
    return {remote_bytes + other.remote_bytes,     remote_rows + other.remote_rows,
            cached_rows + other.cached_rows,       fetched_rows + other.fetched_rows,
            input_rows + other.input_rows,         device_hits + other.device_hits,
            bus_bytes + other.bus_bytes,           loaded_rows + other.loaded_rows,
            exchanged_rows + other.exchanged_rows, exchanged_bytes + other.exchanged_bytes};
  }
};

// When a batch was in the two preparing stages, in SteadySeconds. All are 0 without such stages.
struct StageTimes {
  double sample_began = 0;
  double sample_ended = 0;
  double gather_began = 0;
  double gather_ended = 0;

  double sample_seconds() const { return sample_ended - sample_began; }
  double gather_seconds() const { return gather_ended - gather_began; }
};

// What one rank did for one step.
struct StepWork {
  float own_share = 0;  // Its share of the step's seeds.
  Interval batch_wait;  // This and the next are on the computing stream.
  Interval compute;
  std::vector<Interval> exchange_waits;  // Within the last.
  std::optional<double> core_seconds;    // As TimeOnCore says.
  int64_t queue_depth = 0;
  Traffic traffic;
  std::vector<int64_t> layer_rows;  // Input layer first. Empty if it had no seeds.
  int64_t edges = 0;                // Of all layers.
  StageTimes stages;                // They overlap earlier steps, if there are queues.

  // Its load. On a GPU, the stream must have done the step.
  double BusySeconds() const {
    return core_seconds ? *core_seconds : compute.seconds() - TotalSeconds(exchange_waits);
  }
};

// Takes a step. On the host it notes how long the calling thread was on a core, which neither waits
// nor other ranks on the same cores add to.
template <class TakeStep>
StepWork TimeOnCore(const Stream& stream, TakeStep step) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  const double before = now();
  StepWork work = step();
  if (!stream.on_gpu()) work.core_seconds = now() - before;
  return work;
}

}  // namespace mqgnn
