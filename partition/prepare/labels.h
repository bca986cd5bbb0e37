#pragma once

#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

struct Labels {
  std::optional<NodeColumn> column;  // It reads from the nodes, which must outlive it.
  std::vector<bool> labelled;        // By node, as is the next.
  std::vector<float> values;         // The class's place, or the number. Empty for several classes.

  bool has_classes() const { return column && column->column.label_kind() == LabelKind::kClass; }
};

Labels PrepareLabels(const NodeSet& nodes, const std::string& name, const Recipe& recipe,
                     const Workspace& workspace);

}  // namespace mqgnn
