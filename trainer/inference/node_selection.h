#pragma once

#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/comm/communicator.h"
#include "common/graph/dist_graph.h"

namespace mqgnn {

// A collective: keeps those of this rank's `nodes` whose ids are listed in rank 0's `file`, which
// has one id per line or is a CSV table with an `id` column. Throws InputError for an id that no
// rank has.
std::vector<NodeId> SelectNodes(Communicator& comm, const DistGraph& graph,
                                const std::vector<NodeId>& nodes, const Path& file);

}  // namespace mqgnn
