#pragma once

#include "partition/input_graph.h"
#include "partition/workspace.h"

// Columns that are added to a prepared graph, or to a dataset that is cut again.
namespace mqgnn {

// `list` is NAME=FILE,NAME=FILE. Each array becomes a column, in place of any of that name.
void AddNamedColumns(const std::string& list, const Workspace& workspace, InputGraph& graph);

// Beside each column of paths, adds one with the bytes of those files, which lie below `root`.
void StoreFiles(const Path& root, InputGraph& graph);

}  // namespace mqgnn
