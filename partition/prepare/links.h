#pragma once

#include "partition/input_graph.h"
#include "partition/prepare/recipe.h"
#include "partition/readers/read_graph.h"

namespace mqgnn {

SplitShares ParseLinkShares(const std::string& text);

// Which of the graph's sets of edges has links held out, if any. Throws if that is unclear.
std::optional<size_t> FindLinkSet(const ReadGraph& read, const Recipe& recipe);

// Takes the validation and test links out of `set`, in both directions, and adds the columns that
// list them. `set` was made from `edges`, which are among those of `read`.
void HoldOutLinks(const ReadGraph& read, const ReadEdges& edges, const Recipe& recipe,
                  const Workspace& workspace, EdgeSet& set, InputGraph& graph);

}  // namespace mqgnn
