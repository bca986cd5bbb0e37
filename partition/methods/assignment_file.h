#pragma once

#include "partition/methods/method.h"

namespace mqgnn {

// Another tool's result: a part for each node in order, or a table with the columns id and part.
// The parts are numbered from 0, and none is empty.
Assignment ReadAssignment(const std::string& source, const InputGraph& graph,
                          const Workspace& workspace);

}  // namespace mqgnn
