#pragma once

#include "partition/methods/propagation.h"

namespace mqgnn {

// Contracts clusters, level by level, until METIS can take the graph; then refines its parts at
// each level on the way back. No level's edges are ever in memory but the last's.
Assignment ByStream(const Level& level);

// The graph of the clusters, whose edges weigh those that they stand for.
Adjacency Contract(const Level& level, const Clusters& clusters);

}  // namespace mqgnn
