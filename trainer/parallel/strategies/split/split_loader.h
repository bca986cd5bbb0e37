#pragma once

#include "trainer/data/row_source.h"
#include "trainer/parallel/strategies/step_plan.h"

namespace mqgnn {

// One rank's share of a step, as it moves through the pipeline.
struct SplitBatch {
  int64_t step = 0;
  RandomKey dropout_key;
  std::optional<NodeLottery> favourites;  // Those of the sampler.
  std::shared_ptr<StepPlan> plan;         // Null for a step that will not be taken.
  Shipment shipment;
};

// Stage 4 of a split batch. Each rank loads the input rows that it owns, and no others.
//
// On the CPU the rows are handed on at once, ahead of the computation. A GPU hands them on itself,
// so that those in its cache never cross the bus; only packed ones, which are small, go by the
// host.
struct SplitLoader {
  // Whether the rows cross during the step, as those of any other layer do.
  static bool ExchangesLater(const Model& model, const DeviceFeed* device);

  // A collective of `comm`. It first refuses a batch that would not fit in memory, stating the
  // bytes. Safe to call from many threads, each with a communicator of its own.
  void Load(Communicator& comm, SplitBatch& batch) const;

  const DistGraph& graph;
  const RowSource& rows;
  const Model& model;
  int64_t memory = INT64_MAX;  // For the step being computed and all batches in the queues.
  int64_t depth = 0;
  DeviceFeed* device = nullptr;  // Null to compute on the host.
};

}  // namespace mqgnn
