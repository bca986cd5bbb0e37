#pragma once

#include "common/store/dataset.h"
#include "partition/input_graph.h"
#include "partition/methods/method.h"

namespace mqgnn {

// The part that each node of `graph` has in that dataset, by its type and id; or kNoPart.
Assignment EarlierParts(const Dataset& earlier, const InputGraph& graph);

}  // namespace mqgnn
