#pragma once

#include <string>

#include "partition/input_graph.h"
#include "partition/readers/node_table.h"

namespace mqgnn {

struct TableInputOptions {
  std::string edges;
  std::string nodes;          // If empty, the nodes are those of the edges, in order of appearance.
  std::string features;       // A .npy file with a row per row of `nodes`, in place of its columns.
  std::string source_column;  // Empty for the usual names, as is the next.
  std::string target_column;
  std::string unknown_nodes = "error";  // Or "drop" their edges, or "add" them.
  NodeTableOptions node_table;
};

// Reads a graph from an edge table and a node table.
InputGraph ReadTables(const TableInputOptions& options);

}  // namespace mqgnn
