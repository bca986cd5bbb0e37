#pragma once

#include <ctime>
#include <optional>
#include <vector>

#include "trainer/pipeline/batch.h"
#include "trainer/pipeline/stage_times.h"

namespace mqgnn {

// Where input rows came from.
struct Traffic {
  int64_t remote_bytes = 0;
  int64_t remote_rows = 0;  // This and the next two as in FeatureRows.
  int64_t cached_rows = 0;
  int64_t fetched_rows = 0;
  int64_t input_rows = 0;
  int64_t device_hits = 0;  // This and the next as in Batch.
  int64_t bus_bytes = 0;
  int64_t loaded_rows = 0;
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

// That of its input rows.
inline Traffic TrafficOf(const Batch& batch) {
  return {.remote_bytes = batch.remote_bytes,
          .remote_rows = batch.features.remote_rows,
          .cached_rows = batch.features.cached_rows,
          .fetched_rows = batch.features.fetched_rows,
          .input_rows = batch.blocks.empty() ? batch.loaded_rows : batch.blocks[0].num_sources(),
          .device_hits = batch.device_hits,
          .bus_bytes = batch.bus_bytes,
          .loaded_rows = batch.loaded_rows};
}

// What one rank did for one step.
struct StepWork {
  float own_share = 0;  // Its share of the step's seeds.
  Interval batch_wait;  // This and the next are on the computing stream.
  Interval compute;
  std::vector<Interval> exchange_waits;  // Within the last.
  std::optional<double> core_seconds;    // As TimeOnCore says.
  double sample_seconds = 0;  // This and the next overlap earlier steps, if there are queues.
  double gather_seconds = 0;
  int64_t queue_depth = 0;
  Traffic traffic;
  std::vector<int64_t> layer_rows;  // Input layer first. Empty if it had no seeds.
  int64_t edges = 0;                // Of all layers.
  StageTimes stages;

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
