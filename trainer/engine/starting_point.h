#pragma once

#include "trainer/job/job.h"
#include "trainer/job/train_options.h"
#include "trainer/run/run_folder.h"
#include "trainer/tasks/task.h"

namespace mqgnn {

// A collective: the state that a run begins in. That is the newest checkpoint under --resume, if
// there is one; or else step 0, with the weights of --init-from or random ones. Only rank 0 reads
// files, and it needs `folder` under --resume. What belongs to another dataset, model or order of
// batches is an InputError. Its settings name the metric that `auto` stands for, and its
// calibration is the one that its weights were learned with.
Checkpoint FindStartingPoint(const Job& job, const Task& task, const TrainOptions& options,
                             RunFolder* folder);

}  // namespace mqgnn
