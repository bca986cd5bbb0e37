#pragma once

#include "partition/readers/node_columns.h"

namespace mqgnn {

// Fills an empty `nodes` from the table, and reports how each column was read. The rows of a table
// without ids get their numbers as ids.
void ReadNodeTable(NodeTable& table, const NodeSpec& spec, Reading& reading, NodeSet& nodes);

}  // namespace mqgnn
