#pragma once

#include "common/graph/dist_graph.h"

namespace mqgnn {

// The graph that struc2vec walks (Ribeiro, Saverese and Figueiredo, 2017): the same nodes, each
// joined to a few of its type whose surroundings have like degrees, wherever they lie. It is
// weighted, lives in memory, and does not depend on how `graph` is cut. Throws InputError if it
// needs more than `memory`.
DistGraph StructuralSimilarity(const DistGraph& graph, int64_t memory);

}  // namespace mqgnn
