#pragma once

#include "trainer/job/job.h"
#include "trainer/job/train_options.h"
#include "trainer/pipeline/device_feed.h"
#include "trainer/pipeline/hot_rows.h"

// Deciding which feature rows stay near a rank for a whole run, and putting them there. All of it
// is collective.
namespace mqgnn {

// How a run will read rows.
struct Rehearsal {
  int64_t steps = 0;
  StepInputs inputs;
  std::function<StepSize()> measure;  // A typical step.
  std::optional<int64_t> depth;       // Of the queues, if it is fixed.
  // If the ranks split each batch: the ids that this one loads. The two functions are then
  // collectives, and since no two ranks want the same row, they share no cache.
  std::optional<std::vector<Range>> own;
};

// Gives the GPU all rows if they fit, and else the hottest, and takes them off its memory. Before
// that, `claim` is told the bytes that the steps leave, and returns how many are for another use.
void FillDeviceCache(const Job& job, const TrainOptions& options, const Rehearsal& rehearsal,
                     DeviceFeed& device, const std::function<int64_t(int64_t spare)>& claim);

// The hottest remote rows that `device`, if any, lacks.
FeatureCache MakeHostCache(const Job& job, const TrainOptions& options, const Rehearsal& rehearsal,
                           const DeviceFeed* device);

}  // namespace mqgnn
