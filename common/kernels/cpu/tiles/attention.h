#pragma once

#include "common/kernels/cpu/tiles/tile.h"
#include "common/kernels/sparse_matrix.h"

// Chain::Attend on one tile, vectorised, for one thread.
namespace mqgnn {

inline constexpr int64_t kHeadsAtOnce = 4;  // A *quartet*.

struct TileAttention {
  const SparseMatrix* edges;
  Range rows;
  RowsView sources;
  int64_t heads;
  Tile vectors;  // Whose pieces meet the sources. With a stride of 0 all rows share them.
  Tile offsets;  // If there are any, they are added to those products before a leaky ReLU.
  float scale;
  // By row, quartet and entry: four shares of a softmax, and a bit for
  // each whose score leaked.
  float* shares;
  uint8_t* leaks;

  int64_t quartets() const { return CeilDiv(heads, kHeadsAtOnce); }
  int64_t entries() const { return edges->offsets[rows.end] - edges->offsets[rows.begin]; }
};

void WeighEdges(const TileAttention& attention);  // Writes the shares and leaks.
void MixSources(const TileAttention& attention, Tile out);

struct TileAttentionGradients {
  Tile output;   // Given.
  Tile vectors;  // This and the next are added to.
  Tile offsets;
  float* entries;  // A row for each of the matrix's, or null.
};
void AttendBackward(const TileAttention& attention, const TileAttentionGradients& gradients);

}  // namespace mqgnn
