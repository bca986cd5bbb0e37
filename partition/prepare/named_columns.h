#pragma once

#include "common/tables/workspace.h"
#include "partition/input_graph.h"

// Columns that are added to a prepared graph, or to a dataset that is cut again.
namespace mqgnn {

Range OrdinalsOf(const InputGraph& graph, int type);

// In place of any of that name, and of what was recorded about that.
void PutColumn(NodeColumn added, InputGraph& graph);

// `list` is NAME=FILE,NAME=FILE. Each array becomes a column, in place of any of that name.
void AddNamedColumns(const std::string& list, const Workspace& workspace, InputGraph& graph);

// The same for one array of features that `encode` has made, which are any earlier ones and then a
// vector. `encoder` is the number of the former, the encoder's digest and its name, with commas
// between. The dataset records them, beside what it has recorded of the earlier features.
void AddEncodedFeatures(const std::string& entry, const std::string& encoder,
                        const Workspace& workspace, InputGraph& graph);

}  // namespace mqgnn
