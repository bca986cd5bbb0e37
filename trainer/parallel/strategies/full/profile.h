#pragma once

#include "trainer/parallel/exchange/owners.h"
#include "trainer/parallel/strategies/strategy.h"

namespace mqgnn {

// A collective: the subgraphs of a full batch, in the order of their ids, each with its rank.
//
// They are the dataset's parts. If there are more than ranks, the ranks time the model's forward
// and backward pass on each, in pieces of about `piece_rows`, and MapSubgraphs evens those times
// out.
std::vector<Subgraph> ChooseSubgraphs(const StrategySetup& setup, int64_t piece_rows);

}  // namespace mqgnn
