#pragma once

#include "trainer/engine/learned_rows.h"
#include "trainer/engine/strategy.h"
#include "trainer/engine/summary.h"
#include "trainer/job/job.h"
#include "trainer/job/train_options.h"
#include "trainer/models/model.h"
#include "trainer/run/run_folder.h"
#include "trainer/run/signal_watch.h"
#include "trainer/tasks/task.h"

namespace mqgnn {

struct Training {
  const Job& job;
  const Task& task;
  const Model& model;
  const TrainOptions& options;
  const Checkpoint& start;
  RunFolder* folder;  // Null but on rank 0.
  SignalWatch& signals;
  LearnedRows* learned;  // Null if the weights are the whole model; else `start` lacks its rows.
};

// The epoch loop, a collective: steps, validation, early stopping, checkpoints and the final
// scores. Nothing if a rank got SIGTERM; a checkpoint is then on the disk, and the job should end
// at once.
std::optional<Summary> Train(const Training& training, Strategy& strategy);

}  // namespace mqgnn
