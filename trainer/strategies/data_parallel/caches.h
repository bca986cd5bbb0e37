#pragma once

#include "trainer/job/job.h"
#include "trainer/job/train_options.h"
#include "trainer/models/model.h"
#include "trainer/pipeline/stages.h"

// Deciding what stays near a data-parallel rank for a whole run, and putting it there.
namespace mqgnn {

struct Rehearsal {
  Job& job;
  const TrainOptions& options;
  int64_t steps;   // Of the run.
  Stages& stages;  // On the host.
  const Model& model;
};

// A collective: gives the GPU the topology if that fits, and then as many hot rows as fit.
void FillDevice(const Rehearsal& rehearsal, DeviceFeed& device);

// A collective: fills the graph's cache with the hot remote rows that `device`, if any, lacks, and
// takes its size off the job's memory.
void FillHostCache(const Rehearsal& rehearsal, const DeviceFeed* device);

}  // namespace mqgnn
