#pragma once

#include "partition/input_graph.h"
#include "partition/prepare/recipe.h"
#include "partition/readers/read_graph.h"

namespace mqgnn {

SplitShares ParseLinkShares(const std::string& text);

// A number from 0 to 1 by the seed and the ids of an edge's ends, in either order.
std::function<double(Edge)> LinkDraws(const ReadGraph& read, int64_t seed);

// For each edge of that type of `read`, whether HoldOutLinks draws it. Empty if it draws none.
std::vector<bool> DrawnOut(const ReadGraph& read, const Recipe& recipe, size_t index);

// If the recipe or the input asks for that, takes the validation and test links out of their type,
// in both directions, and out of every type that mirrors it; and adds the columns that list them.
// `sets` are those of the edges of `read`, in order.
void HoldOutLinks(const ReadGraph& read, const Recipe& recipe, const Workspace& workspace,
                  std::span<EdgeSet> sets, InputGraph& graph);

}  // namespace mqgnn
