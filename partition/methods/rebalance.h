#pragma once

#include "partition/methods/method.h"

namespace mqgnn {

// METIS treats balance as a target, and may even leave parts empty. This moves the nodes that are
// least tied to their part until no part has over 5% more than its share of the training nodes
// (rounded up), then likewise of all nodes, and until none is empty.
void Rebalance(const Adjacency& symmetric, std::span<const int8_t> splits, int parts,
               Assignment& assignment);

}  // namespace mqgnn
