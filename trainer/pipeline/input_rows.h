#pragma once

#include "common/graph/dist_graph.h"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

struct FetchOptions {
  bool server_sums = true;
  Precision wire = Precision::kFloat32;
};

// Finds the feature rows that the first layer's `matrix` sums, whose columns stand for `nodes`.
// Mapped and cached rows stay where they are. The others take one request to each server.
//
// If that moves fewer bytes, a server sums those of a matrix row's terms that it holds, and sends
// one row for all of them. `matrix` is then rewritten to name the sum, in a new column, in their
// place. The product stays the same but for the order of its sums.
//
// If what is to be fetched takes more than `max_bytes`, it throws first. Where `held` has an
// address, the row is on a device already: that address is passed on, and never read.
FeatureRows GatherInputRows(const DistGraph& graph, std::span<const NodeId> nodes,
                            SparseMatrix& matrix, const FetchOptions& options, int64_t max_bytes,
                            std::span<const float* const> held = {});

}  // namespace mqgnn
