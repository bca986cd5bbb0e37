#pragma once

#include <ctime>
#include <optional>
#include <vector>

#include "common/device/device.h"
#include "trainer/data/queues/stage_times.h"
#include "trainer/data/traffic.h"

namespace mqgnn {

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
