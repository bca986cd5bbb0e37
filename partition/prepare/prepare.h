#pragma once

#include "partition/prepare/recipe.h"
#include "partition/readers/read_graph.h"

namespace mqgnn {

// Checks and transforms a graph. The result reads from all three, which must outlive it.
InputGraph Prepare(const ReadGraph& read, const Recipe& recipe, const Workspace& workspace);

}  // namespace mqgnn
