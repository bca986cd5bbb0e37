#pragma once

#include "common/graph/dist_graph.h"

namespace mqgnn {

// The edges of one type, between the numbers that nodes have within their types.
struct EdgeList {
  int source_type = 0;
  int target_type = 0;
  std::span<const int64_t> sources;
  std::span<const int64_t> targets;
  std::span<const double> times;  // This and the next may be empty.
  std::span<const float> weights;
};

// Numbers the edges of one type: by their targets' numbers, and then by their places.
struct EdgeNumbers {
  Array<int64_t> starts;  // By target, and one more.
  Array<int64_t> listed;  // By that number: the edge's position in its EdgeList, if it had one.
};

// A graph of one part, without files or columns. A node's id is its ordinal.
struct ListedGraph {
  // `nodes` has the number of each type. Throws InputError for an end that is not among them.
  static ListedGraph Of(std::span<const int64_t> nodes, std::span<const EdgeList> lists);

  DistGraph graph;
  std::vector<EdgeNumbers> numbers;  // By edge type.
};

// For any other graph, which it scans.
EdgeNumbers NumberEdges(const DistGraph& graph, std::span<const NodeId> by_ordinal, int type);

// A graph without types has one.
inline std::vector<EdgeType> EdgeTypesOf(const GraphInfo& graph) {
  return graph.edge_types.empty() ? std::vector<EdgeType>(1) : graph.edge_types;
}

}  // namespace mqgnn
