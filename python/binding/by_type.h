#pragma once

#include "python/binding/edge_lists.h"
#include "python/binding/subgraph.h"

namespace mqgnn {

// A subgraph with `places`, as PyTorch Geometric has it: each type numbers its own rows.
struct SubgraphByType {
  struct Nodes {
    Array<int64_t> numbers;  // Within the type.
    Array<int64_t> trees;
    std::vector<int64_t> per_hop;
  };
  struct Edges {
    Array<int64_t> ends;     // The rows of all sources, and then those of all targets.
    Array<int64_t> numbers;  // As EdgeNumbers gives them.
    Array<std::byte> data;
    Array<float> weights;
    std::vector<int64_t> per_hop;
  };

  SubgraphByType() = default;
  // `ordinals` are those of its nodes.
  SubgraphByType(const GraphInfo& graph, std::span<const EdgeNumbers> numbers,
                 const Subgraph& whole, const Array<std::byte>& ordinals);

  std::vector<Nodes> nodes;
  std::vector<Edges> edges;
};

}  // namespace mqgnn
