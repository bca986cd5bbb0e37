#pragma once

#include "partition/readers/graph_spec.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// Reads the files that say which nodes there are: the table, and those with a row for each node.
void ReadNodes(const NodeSpec& spec, Reading& reading, NodeSet& nodes);

// Reads the files that name nodes, once the edges have brought theirs.
void ReadFilesByNode(const NodeSpec& spec, Reading& reading, NodeSet& nodes);

}  // namespace mqgnn
