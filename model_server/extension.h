#pragma once

#include <map>
#include <memory>
#include <vector>

#include "common/graph/dist_graph.h"
#include "common/graph/edge_data.h"

namespace mqgnn {

struct NewNode {
  int type = 0;
  std::vector<float> features;  // As in the input, before the dataset's transforms. NaN is a gap.
};

struct NewEdge {
  NodeId source{};
  NodeId target{};
  int type = 0;
  bool reversed = false;
  double time = kAlways;
  float weight = 1;
  std::vector<float> features;  // As the dataset would store them.
};

// What a query adds to the graph. The nodes come by type, and their ids follow the graph's.
struct Extension {
  std::vector<NewNode> nodes;
  std::vector<NewEdge> edges;
};

// With their reverses, by the node that they lead to.
using AddedEdges = std::map<NodeId, std::vector<NewEdge>>;
std::span<const NewEdge> EdgesInto(const AddedEdges& added, NodeId node);

// Those of a type's nodes, in order; empty texts if the input did not name them.
std::vector<std::string> FeatureNamesOfType(const GraphInfo& graph, int type);

// The graph as the partitioner would have made it with those: features are transformed, and
// undirected edges have their reverses. The result can only give events, all neighbours, ordinals
// and features, and `graph` must outlive it. Throws InputError for features that the dataset could
// not hold.
std::shared_ptr<const DistGraph> ExtendGraph(const DistGraph& graph, Extension extension);

}  // namespace mqgnn
