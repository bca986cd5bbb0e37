#pragma once

#include <array>
#include <string>

#include "partition/input_graph.h"

namespace mqgnn {

using SplitShares = std::array<double, 3>;

// Reads "0.8,0.1,0.1". Throws InputError saying what it expects.
SplitShares ParseSplitShares(const std::string& text);

// Replaces the graph's split by a random one of its labelled nodes.
void SplitAtRandom(const SplitShares& shares, int64_t seed, InputGraph& graph);

// Sorts each split and merges repeats. Refuses a node that is in two splits, and a training node
// without a label; other nodes without one leave their split.
void NormalizeSplits(InputGraph& graph);

}  // namespace mqgnn
