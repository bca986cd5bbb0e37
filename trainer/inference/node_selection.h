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

// The rows of a table of pairs, as each one's source and target in turn.
struct Pairs {
  std::vector<std::string> ids;
  std::vector<NodeId> nodes;
};

// A collective: reads rank 0's `file`, which has two ids on each line or is a table with the
// columns source and target. `own` are this rank's shares of the nodes that may be either. Every
// rank gets all pairs. Throws InputError for an id that no rank has.
Pairs FindPairs(Communicator& comm, const DistGraph& graph,
                const std::array<std::vector<NodeId>, 2>& own, const Path& file);

}  // namespace mqgnn
