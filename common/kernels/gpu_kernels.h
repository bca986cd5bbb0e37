#pragma once

#include <span>

#include "common/kernels/aggregation.h"
#include "common/kernels/gpu.h"
#include "common/kernels/weight_update.h"

// The CUDA kernels, which cuda/ defines. One that shares a name with a CPU function has its
// contract. None adds floats atomically, so equal arguments give equal bits.
namespace mqgnn {

void SparseProduct(Gpu& gpu, const SparseMatrix& matrix, RowsView input, float* out);
void GatherRows(Gpu& gpu, RowsView rows, int64_t count, float* out);

void UpdateWeights(Gpu& gpu, const UpdateStep& step);
void Digest(Gpu& gpu, std::span<const float> values, uint64_t* digest);

// Replaces each count by the sum of those before it.
void AddUp(Gpu& gpu, Array<int64_t>& counts);

// The in-edges of a whole graph, as CSR by internal id.
struct Topology {
  const int64_t* offsets = nullptr;
  const uint32_t* sources = nullptr;
  const Ordinal* ordinals = nullptr;
};

// A hop takes three calls, because the host must learn each size before it can place the next
// arrays. Together they give the block that SampleBlock gives.
struct Hop {
  Topology graph;
  std::span<const NodeId> destinations;
  int fanout = 0;
  RandomKey key;
  bool source_degrees = false;
  // As in HiddenEdges, for a graph with one type of edge.
  RandomKey hidden_key;
  int64_t buckets = 0;
  std::span<const int64_t> hidden;
};

// The block's ordinals, degrees and offsets. The last offset is the number of edges.
Block CountEdges(Gpu& gpu, const Hop& hop);

// The rest of it, with one source row per edge.
void DrawEdges(Gpu& gpu, const Hop& hop, int64_t edges, Block& block);

// Leaves one row per node. Returns where their number is; `block.nodes` must then be cut to it.
const int64_t* Relabel(Gpu& gpu, Block& block);

// Gives each edge of `above` the degree that `below`, the next hop, has for its source.
void AdoptDegrees(Gpu& gpu, const Block& below, Block& above);

SparseMatrix AggregationMatrix(Gpu& gpu, const Block& block, AggregationRule rule);
SparseMatrix Transpose(Gpu& gpu, const SparseMatrix& matrix);

// The addresses of the nodes' rows in a table. `places` has each node's row, by id; without it the
// table has all nodes, in the order of their ids.
Array<const float*> RowAddresses(Gpu& gpu, std::span<const NodeId> nodes, RowsView table,
                                 const Row* places = nullptr);

}  // namespace mqgnn
