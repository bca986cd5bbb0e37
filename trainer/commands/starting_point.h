#pragma once

#include "trainer/parallel/table/learned_rows.h"
#include "trainer/run/checkpoint.h"
#include "trainer/run/run_claim.h"
#include "trainer/run/train_options.h"

namespace mqgnn {

struct StartingPoint {
  // Its settings name the metric that `auto` stands for, and its calibration is the one that its
  // weights were learned with.
  Checkpoint checkpoint;
  LearnedRows::Source read;  // On the first rank, unless the weights are fresh.
};

// A collective: the state that a run begins in. That is the newest checkpoint under --resume, if
// there is one; or else step 0, with the weights of --init-from or random ones. Only rank 0 reads
// files. What belongs to another dataset, model or order of batches is an InputError.
StartingPoint FindStartingPoint(const Job& job, const Task& task, const TrainOptions& options,
                                RunClaim& claim);

}  // namespace mqgnn
