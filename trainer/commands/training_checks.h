#pragma once

#include "common/device/device.h"
#include "trainer/commands/checks/check.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/job/job.h"
#include "trainer/parallel/strategies/strategy.h"
#include "trainer/run/train_options.h"

namespace mqgnn {

struct BriefRun {
  std::vector<float> losses;
  Traffic traffic;  // Of this rank.
  int64_t queue_depth = 0;
};

// A collective: `options.run.steps` steps of the real pipeline, model and RaCoM, without evaluation
// or a run folder. `after_step` is called once each is queued.
BriefRun TrainBriefly(Communicator& comm, const Resources& resources, DistGraph graph,
                      const TrainOptions& options,
                      const std::function<void(const StepWork&)>& after_step = nullptr);

inline constexpr double kLossTolerance = 2e-4;

// A collective. Throws Mismatch unless the GPU gives the CPU's losses, and the same bits twice.
void CompareWithCpu(Communicator& comm, const Resources& resources, const MemoryGraph& graph,
                    const TrainOptions& options, double tolerance = kLossTolerance);

// A small job that a run of a few steps can repeat to rounding.
TrainOptions BriefOptions();

// Whether each way to train on the GPU of `resources` gives the CPU's losses. Every rank runs them,
// in order. The arguments must outlive them.
Checks TrainingChecks(Communicator& comm, const Resources& resources);

// Whether each part of `embed` gives on a GPU what it gives on the host. The stream must outlive
// them.
Checks EmbeddingChecks(Stream& stream);

}  // namespace mqgnn
