#pragma once

#include <memory>

#include "trainer/engine/job.h"
#include "trainer/engine/strategy.h"
#include "trainer/engine/train_options.h"
#include "trainer/models/model.h"
#include "trainer/pipeline/examples.h"

namespace mqgnn {

// Each rank samples, gathers and computes its own seeds of every global batch, with no exchange
// between layers. A collective: it fills the graph's cache, whose size it takes off the job's
// memory, and then starts preparing batches. The references must outlive the strategy. `steps`
// are those still to take, at least one, counted from 0.
std::unique_ptr<Strategy> MakeDataParallel(Job& job, const Model& model, const Examples& training,
                                           const TrainOptions& options, Range steps);

}  // namespace mqgnn
