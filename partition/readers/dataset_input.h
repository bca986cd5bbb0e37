#pragma once

#include "common/tables/workspace.h"
#include "partition/input_graph.h"

namespace mqgnn {

// A stored dataset, to be cut again. Its checksums are verified first.
InputGraph ReadDataset(const Path& folder, const Workspace& workspace);

}  // namespace mqgnn
