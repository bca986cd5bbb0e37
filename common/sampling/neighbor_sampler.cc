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
              .weights = std::move(drawn.weights),
              .types = std::move(drawn.types),
              .remote_bytes = drawn.remote_bytes,
              .edge_weights = std::move(drawn.edge_weights),
              .edge_features = {drawn.edge_data.owner(),
                                {reinterpret_cast<float*>(drawn.edge_data.data()),
                                 drawn.edge_data.size() / sizeof(float)}},
              .weight_use = options.weight_use,
              .weighted_degrees = std::move(drawn.weighted_degrees)};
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
  if (options.weight_use == WeightUse::kSum) {  // A part stores none for its halo.
    Neighbors sources = graph.Sample(
        block.nodes, {.fanout = 0, .hidden = options.hidden, .weight_use = WeightUse::kSum});
    block.source_weighted_degrees = std::move(sources.weighted_degrees);
    block.remote_bytes += sources.remote_bytes;
  }
  return block;
}

Block NeighborSampler::SampleHop(std::span<const NodeId> destinations, int hop,
                                 const BatchKeys& keys, SourceRows rows) const {
  return SampleBlock(graph_, destinations, DrawOf(hop, keys).value(), rows);
}

std::optional<SampleOptions> NeighborSampler::DrawOf(int hop, const BatchKeys& keys) const {
  SampleOptions options{.fanout = options_.fanouts[hop],
                        .key = HopKey(keys.step, hop),
                        .source_degrees = options_.source_degrees,
                        .memory = options_.memory,
                        .draw = options_.by_weight ? Draw::kByWeight : Draw::kUniform,
                        .hidden = keys.hidden,
                        .edge_weights = options_.edge_weights,
                        .weight_use = options_.weight_use};
  if (options_.edge_features) options.columns = EdgeColumnList::Of(graph_.info(), {kFeatureColumn});
  if (!options_.by_type.empty()) options.by_type = options_.by_type[hop];
  Adjust(static_cast<int>(options_.fanouts.size()) - 1 - hop, keys, options);
  return options;
}

std::vector<Block> NeighborSampler::Sample(std::span<const NodeId> seeds,
                                           const BatchKeys& keys) const {
  const int hops = static_cast<int>(options_.fanouts.size());
  std::vector<Block> blocks(hops);
  std::span<const NodeId> frontier = seeds;
  for (int hop = 0; hop < hops; ++hop) {
    const int layer = hops - 1 - hop;
    blocks[layer] =
        SampleHop(frontier, hop, keys, layer == 0 ? options_.input_rows : SourceRows::kDistinct);
    frontier = blocks[layer].nodes.span();
    if (hop == 0 || keys.hidden.hidden.empty()) continue;
    // A degree that counted a hidden edge would give it away.
    Block& above = blocks[layer + 1];
    for (int64_t e = 0; e < above.source_degrees.size(); ++e) {
      above.source_degrees[e] = blocks[layer].degrees[Index(above.sources[e])];
    }
  }
  return blocks;
}

SamplerKind NeighborKind() { return {"neighbor", MakeSampler<NeighborSampler>}; }

}  // namespace mqgnn
