#pragma once

#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// Reads "0.8,0.1,0.1". Throws InputError saying what it expects.
SplitShares ParseSplitShares(const std::string& text);

// Each node's Split, or kNoSplit: as the input has it, or else at random, with the nodes of one
// graph kept together. Refuses a training node without a label; other such nodes leave their split.
std::vector<int8_t> PrepareSplits(const NodeSet& nodes, const std::vector<bool>& labelled,
                                  const Recipe& recipe);

}  // namespace mqgnn
