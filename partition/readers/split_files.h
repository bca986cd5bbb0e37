#pragma once

#include "partition/readers/graph_spec.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// Reads the files of the three splits. An array is a mask, a matrix of masks, or positions; text
// lists ids.
void ReadSplitFiles(const NodeSpec& spec, Reading& reading, NodeSet& nodes);

}  // namespace mqgnn
