#pragma once

#include "partition/input_graph.h"
#include "partition/workspace.h"

namespace mqgnn {

// A stored dataset, to be cut again. Its checksums are verified first.
InputGraph ReadDataset(const Path& folder, const Workspace& workspace);

}  // namespace mqgnn
