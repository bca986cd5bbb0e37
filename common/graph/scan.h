#pragma once

#include <functional>

#include "common/graph/dist_graph.h"

namespace mqgnn {

using NeighborVisitor = std::function<void(std::span<const NodeId>, const Neighbors&)>;

// Passes on the draws of all nodes with an internal id in `ids`, in order, a bounded number of
// edges at a time.
void ScanNeighbors(const DistGraph& graph, Range ids, const SampleOptions& options,
                   const NeighborVisitor& visit);

Array<NodeId> NodesByOrdinal(const DistGraph& graph);

}  // namespace mqgnn
