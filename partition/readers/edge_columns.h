#pragma once

#include <array>
#include <optional>

#include "common/tables/id_columns.h"
#include "partition/readers/graph_spec.h"
#include "partition/readers/node_set.h"
#include "partition/readers/split_columns.h"

namespace mqgnn {

// The role of each column of a table of edges.
struct EdgeColumns {
  // Reports them. Throws if the table may hold something else than edges.
  EdgeColumns(Table& table, const EdgeSpec& spec, const ReadOptions& options);

  std::optional<size_t> weight;
  std::optional<size_t> graph;
  SplitColumns split;
  std::array<size_t, 2> ends{};
  std::optional<size_t> exists;  // Has 1 for an edge, and 0 or -1 for a pair that is none.
  bool decimal_comma = false;
};

EndQueries EndQueriesOf(const EdgeSpec& spec);

// The kinds of node that the headings of the source and the target name, or empty texts.
std::array<std::string, 2> IdSpacesOf(const EdgeSpec& spec, const Workspace& workspace);

}  // namespace mqgnn
