#pragma once

#include "trainer/data/caches/hot_rows.h"
#include "trainer/data/device_feed.h"
#include "trainer/data/options.h"
#include "trainer/job/job.h"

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

// Gives the GPU all rows if they fit, and else the hottest. Before that, `claim` is told the bytes
// that the steps leave, and returns how many are for its edges.
void FillDeviceCache(Job& job, const LoadingOptions& options, const Rehearsal& rehearsal,
                     DeviceFeed& device, const std::function<int64_t(int64_t spare)>& claim);

// The hottest remote rows that `device`, if any, lacks. It is for the graph to keep.
FeatureCache MakeHostCache(Job& job, const LoadingOptions& options, const Rehearsal& rehearsal,
                           const DeviceFeed* device);

}  // namespace mqgnn
