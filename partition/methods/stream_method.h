#pragma once

#include "partition/methods/level.h"

namespace mqgnn {

// Contracts clusters, level by level, until METIS can take the graph; then refines its parts at
// each level on the way back. No level's edges are ever in memory but the last's.
Assignment ByStream(const Level& level);

}  // namespace mqgnn
