#pragma once

#include "model_server/extension.h"

namespace mqgnn {

// What `graph` would answer if it had these edges too, as the last rows of its input. Their nodes
// may be past its own; the answer has no ordinals for those.
Events RecallWith(const DistGraph& graph, const AddedEdges& added,
                  std::span<const EventQuery> queries, const EventOptions& options);

}  // namespace mqgnn
