#pragma once

#include <memory>
#include <vector>

#include "common/graph/dist_graph.h"

namespace mqgnn {

struct NewNode {
  struct Edge {
    NodeId source;
    int type = 0;

    auto operator<=>(const Edge&) const = default;
  };

  int type = 0;
  std::vector<float> features;  // As in the input, before the dataset's transforms. NaN is a gap.
  std::vector<Edge> edges;      // Into it. They may repeat.
};

// Those of a type's nodes, in order; empty texts if the input did not name them.
std::vector<std::string> FeatureNamesOfType(const GraphInfo& graph, int type);

// The graph as the partitioner would have made it with that node: its features are transformed, and
// undirected edges have their reverses. The node's id is the old number of nodes. The result can
// only give all neighbours, ordinals and features, and `graph` must outlive it. Throws InputError
// for features that the dataset could not hold.
std::shared_ptr<const DistGraph> ExtendGraph(const DistGraph& graph, NewNode node);

}  // namespace mqgnn
