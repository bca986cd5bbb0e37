#pragma once

#include "common/kernels/cpu/tiles/tile.h"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

// Some rows of `input`, which go to `to` from its place `first` on. A row of `to` has a place for
// each that fits.
struct TileSums {
  Tile to;
  SummedRows input;
  Range rows;
  int64_t first = 0;
  bool requested = false;            // Whether their sources are on their way to the cache.
  Output mode = Output::kOverwrite;  // Only sums can be added.
};
void SumInto(const TileSums& sums);  // Vectorised, for one thread.

}  // namespace mqgnn
