#pragma once

#include "common/graph/dist_graph.h"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

struct FetchOptions {
  // The first layer's matrix, whose columns stand for the nodes. If that moves fewer bytes, a
  // server sums those of a matrix row's terms that it holds, and sends one row for all of them. The
  // matrix is then rewritten to name the sum, in a new column, in their place. The product stays
  // the same but for the order of its sums.
  SparseMatrix* sums = nullptr;
  Precision wire = Precision::kFloat32;  // Without sums, float32 keeps every bit.
  int64_t max_bytes = INT64_MAX;         // If more would be fetched, it throws first.
};

// Fetches those rows of `nodes` that `rows` lacks, with one request to each server. The nodes have
// one type.
void FetchRemoteRows(const DistGraph& graph, std::span<const NodeId> nodes,
                     const FetchOptions& options, FeatureRows& rows);

}  // namespace mqgnn
