#pragma once

#include "partition/readers/node_set.h"
#include "partition/readers/sparse_input.h"

namespace mqgnn {

// With a row for each node. Entries at the same place add up.
FeatureBlock ReadSparseFeatures(const SparseInput& matrix, Reading& reading, NodeSet& nodes);

// A JSON object that lists, for each id, the features that are 1.
FeatureBlock ReadJsonFeatures(const std::string& source, Reading& reading, NodeSet& nodes);

}  // namespace mqgnn
