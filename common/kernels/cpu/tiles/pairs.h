#pragma once

#include "common/kernels/cpu/tiles/tile.h"

// A product in bfloat16 takes two of its terms from each 32-bit word. These round neighbouring
// columns, or rows, into such pairs, with a zero for one that is missing.
namespace mqgnn {

void PairColumns(Tile to, Tile from);
void PairRows(Tile to, Tile from);
void UnpairRows(Tile to, Tile from);

}  // namespace mqgnn
