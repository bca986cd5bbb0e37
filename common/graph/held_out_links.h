#pragma once

#include "common/graph/graph_info.h"

namespace mqgnn {

// Edges that are kept out of the graph, to validate and test link prediction. Each column is
// ragged, and lists for every node the int64 ordinals of the sources that it would have had. In a
// typed graph, its field names are that of the edge type, and then those of the types that mirror
// it.
inline constexpr std::array<std::string_view, 3> kLinkColumns = {"", "valid_links", "test_links"};

}  // namespace mqgnn
