#pragma once

#include "trainer/engine/job.h"
#include "trainer/engine/strategy.h"
#include "trainer/engine/summary.h"
#include "trainer/engine/train_options.h"
#include "trainer/models/model.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {

// The model that `options` ask for on this graph. Throws InputError if it cannot be trained there.
ModelSpec ModelFor(const GraphInfo& graph, const TrainOptions& options);

int64_t StepsPerEpoch(const GraphInfo& graph, const TrainOptions& options);

// The epoch loop, a collective: steps, validation, early stopping and the final scores. Rank 0
// records the run in `folder`; the others pass null.
Summary Train(const Job& job, const Model& model, Strategy& strategy, const TrainOptions& options,
              RunFolder* folder);

}  // namespace mqgnn
