#pragma once

#include "partition/prepare/labels.h"
#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// The nodes of one type, with what has been made of their labels.
struct LabelledNodes {
  const NodeSet& nodes;
  const Labels& labels;
  std::span<const int8_t> splits;
};

// Checks every value, fits the recipe's transforms on the training nodes, or on all if there are
// none, and appends them to `transforms`. Nothing for nodes without features. The column reads from
// the nodes, which must outlive it. It is sparse if that takes a quarter of the bytes, or less.
std::optional<NodeColumn> PrepareFeatures(const LabelledNodes& given, const std::string& name,
                                          const Recipe& recipe, const Workspace& workspace,
                                          std::vector<Transform>& transforms);

}  // namespace mqgnn
