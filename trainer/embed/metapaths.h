#pragma once

#include <string>
#include <vector>

#include "common/graph/graph_info.h"

namespace mqgnn {

struct Metapath {
  Range starts;                // Ordinals.
  std::vector<int32_t> types;  // Of the in-edges to take in turn; -1 for any.
  bool repeats = true;         // Whether it ends at the type of node at which it starts.
};

// From every node, along any edge.
Metapath AnyPath(const GraphInfo& graph);

// Reads paths such as "u2i-i2u", with commas or semicolons between them. Without text, each edge
// type gives one: from its sources and back, if it has a way back. Throws InputError.
std::vector<Metapath> ParseMetapaths(const GraphInfo& graph, const std::string& text);

}  // namespace mqgnn
