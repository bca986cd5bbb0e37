#pragma once

#include "partition/readers/graph_spec.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

ColumnQuery IdQuery(const std::string& given);

// Whether the source is a table whose header names a column of ids.
bool HasIdColumn(const std::string& source, const std::string& given, const Workspace& workspace);

// Fills an empty `nodes` from spec.table, and reports how each column was read.
void ReadNodeTable(const NodeSpec& spec, Reading& reading, NodeSet& nodes);

}  // namespace mqgnn
