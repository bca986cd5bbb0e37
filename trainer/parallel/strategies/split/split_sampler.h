#pragma once

#include "common/sampling/sampler.h"
#include "trainer/parallel/strategies/step_plan.h"

namespace mqgnn {

// Draws a batch hop by hop on all ranks, and has each hop's sources asked of their owners. The
// nodes that a rank is asked for, by itself and by others, are its destinations in the next hop.
struct SplitSampler {
  // A collective of `comm`: this rank's share of the batch whose examples have `seeds`, without
  // input rows. The seeds of a model without a head must be this rank's own. Safe to call from many
  // threads, each with a communicator of its own.
  std::shared_ptr<StepPlan> Sample(Communicator& comm, std::span<const NodeId> seeds,
                                   const BatchKeys& keys) const;

  const DistGraph& graph;
  const Owners& owners;
  const Sampler& sampler;
  const Model& model;
};

}  // namespace mqgnn
