#pragma once

#include "partition/methods/level.h"

namespace mqgnn {

// Whether METIS cuts a graph of that size in seconds, and within the problem's memory.
bool MetisIsQuick(const PartitionProblem& problem, int64_t nodes, int64_t edges);

// Cuts few edges while balancing nodes, edges and training nodes together. Needs at least 2 parts.
// Throws if the graph is past the memory or METIS's 32 bits.
Assignment ByMetis(const Level& level);

// The same on no more edges than are quick. The heavy ones stay, and a sample of the others
// stands for them all, so that every cut keeps its expected weight.
Assignment ByMetisOnSample(const Level& level);

}  // namespace mqgnn
