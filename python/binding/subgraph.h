#pragma once

#include <optional>

#include "trainer/data/device_edges.h"

namespace mqgnn {

// A batch as one graph, on which every layer runs. As in PyTorch Geometric's NeighborLoader, a node
// draws its neighbours once, at the hop that reaches it.
struct Subgraph {
  Array<NodeId> nodes;    // The seeds, and then those of each hop.
  Array<int64_t> edges;   // The rows of all sources, and then those of all targets; hop by hop.
  Array<uint16_t> types;  // This and the next are by edge, if the sampler gives them.
  Array<float> weights;
  std::vector<int64_t> nodes_per_hop;
  std::vector<int64_t> edges_per_hop;
  int64_t remote_bytes = 0;
  bool on_gpu = false;         // Whether the edges are. The rest is on the host.
  Array<float> edge_features;  // These four as in a Block.
  Array<double> times;
  Array<double> edge_times;
  Array<uint8_t> reversed;
  Array<uint32_t> places;  // This and the next as in Neighbors.
  Array<std::byte> edge_data;
  Array<int64_t> trees;  // By node: the seed whose own subgraph it is in.
};

// Nothing if it would have over `most_edges`, which is known before they are drawn.
std::optional<Subgraph> SampleSubgraph(const DistGraph& graph, const Sampler& sampler,
                                       std::span<const int> fanouts, std::span<const NodeId> seeds,
                                       const BatchKeys& keys,
                                       std::optional<int64_t> most_edges = std::nullopt);

// The same on a GPU that has the graph's `edges`.
std::optional<Subgraph> SampleSubgraph(BatchBuffer& buffer, GraphEdges edges,
                                       const DistGraph& graph, const Sampler& sampler,
                                       std::span<const int> fanouts, std::span<const NodeId> seeds,
                                       const BatchKeys& keys, std::optional<int64_t> most_edges);

}  // namespace mqgnn
