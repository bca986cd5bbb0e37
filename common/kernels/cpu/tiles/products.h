#pragma once

#include "common/base/bfloat16.h"
#include "common/kernels/cpu/tiles/feeder.h"

// The products of tiles, vectorised, for one thread. Each takes the feeder as many steps on as a
// dense product of floats has multiplications.
namespace mqgnn {

// A bit for each value of a gradient that ReLU and dropout have not zeroed, which are the fewer.
struct Passes {
  const uint64_t* bits = nullptr;  // MaskWords for each row.
  int64_t rows = 0;
  int64_t columns = 0;
};

// out = start + left x right, or with left' if that is `transposed`.
struct TileProduct {
  Tile out;
  Tile left;
  Tile right;
  const float* start = nullptr;  // One row for all. Without it the product is added.
  bool transposed = false;
  Precision precision = Precision::kFloat32;  // Of bfloat16, the factors are pairs.
  // If given, those of `left`, whose zeros are then skipped. The product is added, and to whole
  // vectors: so the rows of `right` must end in zeros, or those of `out` in padding. Pairs of
  // `left` are then of columns even if it is transposed, and the word before it is read too.
  Passes passes;
};
void Multiply(const TileProduct& product, Feeder& feeder);

}  // namespace mqgnn
