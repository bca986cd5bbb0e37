#pragma once

#include "common/base/array.h"
#include "common/base/ids.h"

namespace mqgnn {

// The bipartite graph that one layer computes on: edges from source rows to destination rows, as
// CSR by destination. Destination i is also source row i.
struct Block {
  Array<NodeId> nodes;             // By source row.
  Array<Ordinal> ordinals;         // By destination.
  Array<uint32_t> degrees;         // By destination, in the whole graph.
  Array<int64_t> offsets;          // By destination, and one more.
  Array<Row> sources;              // By edge.
  Array<uint32_t> source_degrees;  // By edge; empty unless asked for.
  int64_t remote_bytes = 0;

  int64_t num_destinations() const { return ordinals.size(); }
  int64_t num_sources() const { return nodes.size(); }
  int64_t num_edges() const { return sources.size(); }
};

}  // namespace mqgnn
