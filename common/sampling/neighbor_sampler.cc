#include "common/sampling/neighbor_sampler.h"

#include "common/base/error.h"
#include "common/graph/node_index.h"

namespace mqgnn {

Block SampleBlock(const DistGraph& graph, std::span<const NodeId> destinations,
                  const SampleOptions& options, SourceRows rows) {
  Neighbors drawn = graph.Sample(destinations, options);
  const int64_t edges = drawn.sources.size();
  const int64_t most_rows = std::ssize(destinations) + edges;
  Block block{.ordinals = std::move(drawn.ordinals),
              .degrees = std::move(drawn.degrees),
              .offsets = std::move(drawn.offsets),
              .sources = Array<Row>(edges),
              .source_degrees = std::move(drawn.source_degrees),
              .remote_bytes = drawn.remote_bytes};
  if (rows == SourceRows::kPerEdge) {
    block.nodes = Array<NodeId>(Narrow<int32_t>(most_rows, "the number of rows in a batch"));
    std::ranges::copy(drawn.sources, std::ranges::copy(destinations, block.nodes.begin()).out);
    for (int64_t e = 0; e < edges; ++e) {
      block.sources[e] = static_cast<Row>(std::ssize(destinations) + e);
    }
  } else {
    NodeIndex index(std::min(most_rows, graph.info().nodes()));
    for (const NodeId node : destinations) index.Insert(node);
    index.Insert(drawn.sources, block.sources.span());
    block.nodes = index.TakeNodes();
  }
  return block;
}

std::vector<Block> NeighborSampler::Sample(std::span<const NodeId> seeds, RandomKey key) const {
  const int hops = static_cast<int>(fanouts_.size());
  std::vector<Block> blocks(hops);
  std::span<const NodeId> frontier = seeds;
  for (int hop = 0; hop < hops; ++hop) {
    const int layer = hops - 1 - hop;
    const SampleOptions options{.fanout = fanouts_[hop],
                                .key = HopKey(key, hop),
                                .source_degrees = source_degrees_,
                                .memory = memory_};
    blocks[layer] = SampleBlock(graph_, frontier, options,
                                layer == 0 ? SourceRows::kPerEdge : SourceRows::kDistinct);
    frontier = blocks[layer].nodes.span();
  }
  return blocks;
}

}  // namespace mqgnn
