#pragma once

#include "common/sampling/sampler.h"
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

// The two preparing stages of a split batch. It is drawn hop by hop on all ranks, and each hop's
// sources are asked of their owners. The nodes that a rank is asked for, by itself and by others,
// are its destinations in the next hop. So each rank loads the input rows that it owns, and no
// others.
//
// On the CPU the rows are handed on at once, ahead of the computation. A GPU hands them on itself,
// so that those in its cache never cross the bus; only packed ones, which are small, go by the
// host.
struct SplitLoader {
  // Whether the rows cross during the step, as those of any other layer do.
  static bool ExchangesLater(const Model& model, const DeviceFeed* device);

  // Both are collectives of `comm`, and safe to call from many threads, each with its own. The
  // first gives this rank's share of the batch whose examples have `seeds`, which must be its own
  // unless the model has a head. The second refuses a batch that would not fit, stating the bytes.
  std::shared_ptr<StepPlan> Sample(Communicator& comm, std::span<const NodeId> seeds,
                                   const BatchKeys& keys) const;
  void Load(Communicator& comm, SplitBatch& batch) const;

  const DistGraph& graph;
  const Owners& owners;
  const Sampler& sampler;
  const RowSource& rows;
  const Model& model;
  int64_t memory = INT64_MAX;  // For the step being computed and all batches in the queues.
  int64_t depth = 0;
  DeviceFeed* device = nullptr;  // Null to compute on the host.
};

}  // namespace mqgnn
