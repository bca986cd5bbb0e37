#pragma once

#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// Checks every value, fits the recipe's transforms, and appends them to `transforms`. Nothing for
// nodes without features. The column reads from `nodes`, which must outlive it.
std::optional<NodeColumn> PrepareFeatures(const NodeSet& nodes, const std::string& name,
                                          const Recipe& recipe, std::vector<Transform>& transforms);

}  // namespace mqgnn
