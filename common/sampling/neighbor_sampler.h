#pragma once

#include "common/graph/dist_graph.h"
#include "common/sampling/sampler.h"

namespace mqgnn {

enum class SourceRows : uint8_t {
  kDistinct,  // One row per node, as a layer that computes them needs.
  kPerEdge,   // One row per edge. It skips the hashing, for sources that are only read in place.
};

constexpr RandomKey HopKey(RandomKey key, int hop) {
  constexpr int kEdgeType = 0;
  return key.With(hop).With(kEdgeType);
}

// One hop from distinct `destinations`.
Block SampleBlock(const DistGraph& graph, std::span<const NodeId> destinations,
                  const SampleOptions& options, SourceRows rows);

// Uniform neighbour sampling. Every destination is drawn afresh at every hop, so a node's
// neighbours do not depend on which other nodes share its batch.
class NeighborSampler : public Sampler {
 public:
  // `fanouts` run from the seeds outward. A hop that would not fit in `memory` is refused.
  NeighborSampler(const DistGraph& graph, std::vector<int> fanouts, bool source_degrees,
                  int64_t memory = INT64_MAX)
      : graph_(graph),
        fanouts_(std::move(fanouts)),
        source_degrees_(source_degrees),
        memory_(memory) {}

  std::vector<Block> Sample(std::span<const NodeId> seeds, RandomKey key) const override;

 private:
  const DistGraph& graph_;
  std::vector<int> fanouts_;
  bool source_degrees_;
  int64_t memory_;
};

}  // namespace mqgnn
