#pragma once

#include "common/graph/dist_graph.h"
#include "common/graph/node_bitmap.h"

namespace mqgnn {

// The positions of `nodes`, which `numbers` has numbered, in an order that keeps communities
// together. Nodes that are computed one after another then read the same neighbours, from the
// cache.
Array<int32_t> OrderByCommunity(const DistGraph& graph, std::span<const NodeId> nodes,
                                const NodeBitmap& numbers);

}  // namespace mqgnn
