#pragma once

#include "partition/methods/method.h"

namespace mqgnn {

// Cuts few edges while balancing nodes, edges and training nodes together. Needs at least 2 parts.
Assignment ByMetis(const PartitionProblem& problem);

}  // namespace mqgnn
