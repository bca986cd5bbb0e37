#pragma once

#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

inline constexpr int64_t kMostClasses = 100'000;

struct Labels {
  std::optional<NodeColumn> column;  // It reads from the nodes, which must outlive it.
  std::vector<bool> labelled;        // By node.
};

// Works out whether the texts are classes, several classes or numbers, and reports which.
Labels PrepareLabels(const NodeSet& nodes, const std::string& name, const Recipe& recipe,
                     const Workspace& workspace);

}  // namespace mqgnn
