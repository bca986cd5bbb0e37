#pragma once

#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

struct Labels {
  std::optional<NodeColumn> column;  // It reads from the nodes, which must outlive it.
  std::vector<bool> labelled;        // By node, as is the next.
  // The class's place, the number, or NaN. Empty for several classes.
  std::vector<float> values;

  bool has_classes() const { return column && column->column.label_kind() == LabelKind::kClass; }
};

// Makes such a value of the bits of a stored class.
void AsClassValue(float& value);

Labels PrepareLabels(const NodeSet& nodes, const std::string& name, const Recipe& recipe,
                     const Workspace& workspace);

}  // namespace mqgnn
