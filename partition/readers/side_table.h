#pragma once

#include "partition/readers/node_columns.h"

namespace mqgnn {

// Adds what a further table of the same nodes has: by id, or else row by row. A node without a row
// has gaps.
void JoinSideTable(NodeTable& table, const NodeSpec& spec, Reading& reading, NodeSet& nodes);

// For features that are taken row by row: throws if the first of them may be the nodes' ids.
void RefuseIdsAsFeature(const FeatureBlock& block, const NodeSet& nodes);

}  // namespace mqgnn
