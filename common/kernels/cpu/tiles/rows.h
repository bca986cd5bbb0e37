#pragma once

#include "common/kernels/activation.h"
#include "common/kernels/cpu/tiles/tile.h"

// What a chain does to each row of a tile by itself. All are vectorised, for one thread.
namespace mqgnn {

// Writes some rows of `input` from place `first` on. A row of `to` has a place for each that fits.
void SumInto(Tile to, const SummedRows& input, Range rows, int64_t first, bool requested);

// to = sign x from, or to += it. With a stride of 0, one row stands for all: so a bias is spread,
// and columns are summed.
void AddRows(Tile to, Tile from, float sign = 1, Output mode = Output::kAdd);

// Copies to an array of which `to` is a part. A large array is written past the caches, and other
// threads see that only after FinishStores.
void StoreRows(Tile to, Tile from, int64_t array_floats);
void FinishStores();

// Layer normalisation.
struct Normalizing {
  Tile rows;  // Changed in place.
  const float* weight;
  Tile normalized;
  float* scales;
};
void Normalize(const Normalizing& work, const float* bias);  // Writes the last two.
void NormalizeBackward(const Normalizing& work, float* weight_gradient, float* bias_gradient);

constexpr int64_t MaskWords(int64_t columns) { return CeilDiv(columns, 64); }

// ReLU and dropout in place, for a chain's rows from `first` on. `passes` has MaskWords for each.
void Activate(Tile rows, int64_t first, const Dropout& dropout, uint64_t* passes);
void ActivateBackward(Tile gradient, float scale, const uint64_t* passes);

// A product in bfloat16 takes two of its terms from each 32-bit word. These round neighbouring
// columns, or rows, into such pairs, with a zero for one that is missing.
void PairColumns(Tile to, Tile from);
void PairRows(Tile to, Tile from);
void UnpairRows(Tile to, Tile from);

void Transpose(Tile to, Tile from);

}  // namespace mqgnn
