#pragma once

#include "trainer/engine/strategy.h"
#include "trainer/job/job.h"
#include "trainer/pipeline/examples.h"

namespace mqgnn {

// A collective: the one that --strategy names. It takes what it keeps off the job's memory, and may
// start preparing batches. The references must outlive it. `steps` are those still to take, at
// least one, counted from 0.
std::unique_ptr<Strategy> MakeStrategy(Job& job, const Model& model, const Examples& training,
                                       const TrainOptions& options, Range steps);

}  // namespace mqgnn
