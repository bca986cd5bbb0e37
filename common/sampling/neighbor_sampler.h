#pragma once

#include "common/sampling/sampler.h"

namespace mqgnn {

constexpr RandomKey HopKey(RandomKey key, int hop) {
  constexpr int kEdgeType = 0;
  return key.With(hop).With(kEdgeType);
}

// One hop from distinct `destinations`.
Block SampleBlock(const DistGraph& graph, std::span<const NodeId> destinations,
                  const SampleOptions& options, SourceRows rows);

// Neighbour sampling, uniform or by edge weight, and the base of the other node-wise samplers.
// Every destination is drawn afresh at every hop, so a node's neighbours do not depend on which
// other nodes share its batch.
class NeighborSampler : public Sampler {
 public:
  NeighborSampler(const DistGraph& graph, SamplerOptions options)
      : graph_(graph), options_(std::move(options)) {}

  std::vector<Block> Sample(std::span<const NodeId> seeds, const BatchKeys& keys) const final;
  Block SampleHop(std::span<const NodeId> destinations, int hop, const BatchKeys& keys,
                  SourceRows rows) const final;
  std::optional<SampleOptions> DrawOf(int hop, const BatchKeys& keys) const final;

 private:
  // Changes how the block of `layer` is drawn. The input layer is 0.
  virtual void Adjust(int /*layer*/, const BatchKeys& /*keys*/, SampleOptions& /*options*/) const {}

  const DistGraph& graph_;
  SamplerOptions options_;
};

// For a SamplerKind.
template <class Kind>
std::unique_ptr<Sampler> MakeSampler(const DistGraph& graph, const SamplerOptions& options) {
  return std::make_unique<Kind>(graph, options);
}

}  // namespace mqgnn
