#pragma once

#include "common/base/bfloat16.h"
#include "common/kernels/cpu/tiles/feeder.h"

// The products of tiles, vectorised, for one thread. Each takes the feeder as many steps on as a
// dense product of floats has multiplications.
namespace mqgnn {

// out = start + left x right, or with left' if that is `transposed`.
struct TileProduct {
  Tile out;
  Tile left;
  Tile right;
  const float* start = nullptr;  // One row for all. Without it the product is added.
  bool transposed = false;
  Precision precision = Precision::kFloat32;  // Of bfloat16, the factors are pairs.
};
void Multiply(const TileProduct& product, Feeder& feeder);

// ReLU and dropout zero most of a gradient. These two walk the bits of its `passes`, and skip the
// zeros. They add to whole vectors, so the last factor's rows must end in zeros, or `out` in
// padding.

// out += gradient' x input
void AddPassedWeightGradient(Tile out, Tile gradient, const uint64_t* passes, Tile input,
                             Feeder& feeder);
// out += gradient x weight
void AddPassedInputGradient(Tile out, Tile gradient, const uint64_t* passes, Tile weight,
                            Feeder& feeder);

}  // namespace mqgnn
