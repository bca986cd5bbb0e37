#pragma once

#include "trainer/run/run_claim.h"
#include "trainer/run/train_options.h"
#include "trainer/run/training_run.h"

namespace mqgnn {

// All of `mqgnn train` on an open graph, a collective. Returns the summary.
TrainingRun::Json Train(Job& job, const TrainOptions& options, RunClaim& claim);

}  // namespace mqgnn
