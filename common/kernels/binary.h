#pragma once

#include <bit>
#include <cmath>

#include "common/base/portable.h"
#include "common/graph/packed_features.h"
#include "common/kernels/activation.h"
#include "common/kernels/gpu.h"

// Products of packed rows, as packed_features.h lays them out, by xor and popcount.
namespace mqgnn {

// Rows of `width` values. If `masked`, each is followed by as many words again, with a bit set for
// each value that dropout keeps.
struct PackedRows {
  RowsView words;
  int64_t rows = 0;
  int64_t width = 0;
  bool masked = false;

  MQGNN_PORTABLE const uint32_t* row(int64_t i) const {
    return reinterpret_cast<const uint32_t*>(words.row(i));
  }
  MQGNN_PORTABLE float size(int64_t i) const { return *words.row(i); }
};

constexpr int64_t PackedWords(int64_t width, bool masked) {
  return PackedWidth(width) + (masked ? SignWords(width) : 0);
}

// Packs row `i`, with a mask if anything is dropped. The size then makes up for what is.
struct Packing {
  MatrixView<const float> input;
  Activation dropout;
  float scale;
  bool masked;
  float* out;

  MQGNN_PORTABLE void operator()(int64_t i) const {
    const int64_t words = SignWords(input.columns);
    float* row = out + i * PackedWords(input.columns, masked);
    auto* bits = reinterpret_cast<uint32_t*>(row + 1);
    const uint64_t key = dropout.RowKey(i);
    float sum = 0;
    for (int64_t word = 0; word < words; ++word) {
      uint32_t signs = 0;
      uint32_t kept = 0;
      for (int64_t column = 32 * word; column < input.columns && column < 32 * word + 32;
           ++column) {
        sum += fabsf(input.row(i)[column]);
        signs |= uint32_t{input.row(i)[column] < 0} << column % 32;
        kept |= uint32_t{!dropout.Drops(key, column)} << column % 32;
      }
      bits[word] = signs;
      if (masked) bits[words + word] = kept;
    }
    *row = scale * sum / static_cast<float>(input.columns);
  }
};

// Writes value `i`, counted through all rows from `first` on, as its row's size with its sign, or
// zero if it is masked.
struct Unpacking {
  PackedRows input;
  int64_t first;
  float* out;

  MQGNN_PORTABLE float Value(int64_t row, int64_t column) const {
    const uint32_t* bits = input.row(row) + 1 + column / 32;
    const bool kept = !input.masked || (bits[SignWords(input.width)] >> column % 32 & 1) != 0;
    const float size = kept ? input.size(row) : 0;
    return (*bits >> column % 32 & 1) != 0 ? -size : size;
  }
  MQGNN_PORTABLE void operator()(int64_t i) const {
    out[i] = Value(first + i / input.width, i % input.width);
  }
};

// out[i][j] = size of row i x size of weight row j x the inner product of their signs.
struct PackedProduct {
  PackedRows input;
  PackedRows weight;  // Not masked.
  float* out;

  MQGNN_PORTABLE static int CountBits(uint32_t word) {
#ifdef __CUDA_ARCH__
    return __popc(word);
#else
    return std::popcount(word);
#endif
  }

  // Value `at`, counted through all rows.
  MQGNN_PORTABLE void operator()(int64_t at) const {
    const int64_t i = at / weight.rows;
    const int64_t j = at % weight.rows;
    const int64_t words = SignWords(input.width);
    int64_t product = input.masked ? 0 : input.width;
    for (int64_t word = 1; word <= words; ++word) {
      const uint32_t mask = input.masked ? input.row(i)[words + word] : ~0U;
      if (input.masked) product += CountBits(mask);
      product -= 2 * int64_t{CountBits((input.row(i)[word] ^ weight.row(j)[word]) & mask)};
    }
    out[at] = input.size(i) * weight.size(j) * static_cast<float>(product);
  }
};

// On the host these are threaded, and the product is vectorised.
void Run(const Packing& packing);
void Run(const Unpacking& unpacking, int64_t rows);
void Run(const PackedProduct& product);

void Run(Gpu& gpu, const Packing& packing);
void Run(Gpu& gpu, const Unpacking& unpacking, int64_t rows);
void Run(Gpu& gpu, const PackedProduct& product);

}  // namespace mqgnn
