#pragma once

#include <span>
#include <vector>

#include "partition/adjacency.h"
#include "partition/methods/method.h"

namespace mqgnn {

// How often a rehearsal of training met each node and edge.
struct Presample {
  // By node: the rows computed for it, and the edges drawn into it as the share of a row they cost.
  std::vector<int64_t> work;
  // Without loops or types. An edge weighs the draws of both its directions, and a little more.
  Adjacency symmetric;
};

// Samples the job's batches as the neighbour sampler does, though with other random numbers than
// any run. It takes 64 steps at a time, with a pass over the edges for each hop, so the edges stay
// on disk.
Presample RunPresample(const PartitionProblem& problem, const SampledJob& job);

}  // namespace mqgnn
