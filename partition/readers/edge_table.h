#pragma once

#include <array>

#include "partition/readers/edge_list.h"
#include "partition/readers/graph_spec.h"

namespace mqgnn {

// Reports how each column was read. `sources` and `targets` may be one set.
EdgeList ReadEdgeTable(const EdgeSpec& spec, Reading& reading, NodeSet& sources, NodeSet& targets);

// The kinds of node that the headings of the source and the target name, or empty texts.
std::array<std::string, 2> IdSpacesOf(const EdgeSpec& spec, const Workspace& workspace);

}  // namespace mqgnn
