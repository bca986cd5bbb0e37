#include "common/kernels/cpu/tiles/products.h"

#include <array>

#include "common/base/chunks.h"
#include "common/kernels/chain.h"
#include "common/kernels/cpu/tiles/rows.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/tiles/products.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

// A block of the output stays in registers while it is summed.
constexpr int kBlockVectors = HWY_REGISTERS >= 32 ? 4 : 2;
// The most terms summed in one go: that much of the right factor stays in the first-level cache.
constexpr int64_t kMostDepth = 8192 / (kBlockVectors * kLanes);

// The product runs over 32-bit *terms*: floats, or pairs of bfloat16.
template <bool kPairs>
HWY_INLINE Vector AddProducts(Vector left, Vector right, Vector sum) {
  if constexpr (kPairs) {
    const hn::Repartition<hwy::bfloat16_t, Tag> halves;
    const auto a = hn::BitCast(halves, left);
    const auto b = hn::BitCast(halves, right);
#if HWY_NATIVE_DOT_BF16 && HWY_ARCH_X86
    Vector untouched = hn::Zero(Tag());
    return hn::ReorderWidenMulAccumulate(Tag(), a, b, sum, untouched);
#else
    return hn::Add(sum, hn::WidenMulPairwiseAdd(Tag(), a, b));
#endif
  } else {
    return hn::MulAdd(left, right, sum);
  }
}

struct Block {
  Tile out;
  const float* left;
  int64_t row_stride;  // This and the next are of `left`.
  int64_t term_stride;
  Tile right;
  const float* start;
};

// Where there are too few rows, the last is repeated.
template <int kVectors, bool kPairs>
HWY_NOINLINE void MultiplyBlock(const Block& block, PrefetchList::Cursor lines) {
  const Tag tag;
  const Tile out = block.out;
  const int64_t tail = out.columns - (kVectors - 1) * kLanes;
  const float* left[kBlockRows];
  Vector sums[kBlockRows][kVectors];
  HWY_UNROLL(6)
  for (int64_t i = 0; i < kBlockRows; ++i) {
    const int64_t row = std::min(i, out.rows - 1);
    left[i] = block.left + row * block.row_stride;
    const float* start = block.start != nullptr ? block.start : out.row(row);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::LoadU(tag, start + v * kLanes);
  }
  constexpr int64_t kTermsPerRequest = kLanes >= 16 ? (kPairs ? 1 : 2) : 4;
  const float* from = block.right.data;
  const int64_t stride = block.right.stride;
  const int64_t term_stride = block.term_stride;
  HWY_UNROLL(1)  // Unrolled, it makes the compiler spill the sums.
  for (int64_t k = block.right.rows, at = 0; k > 0; --k, from += stride, at += term_stride) {
    if ((k & (kTermsPerRequest - 1)) == 0) lines.Request();
    Vector right[kVectors];
    for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(tag, from + v * kLanes);
    for (int64_t i = 0; i < kBlockRows; ++i) {
      const Vector value = hn::Set(tag, left[i][at]);
      for (int v = 0; v < kVectors; ++v)
        sums[i][v] = AddProducts<kPairs>(value, right[v], sums[i][v]);
    }
  }
  lines.RequestRest();
  HWY_UNROLL(6)
  for (int64_t i = 0; i < kBlockRows; ++i) {
    float* to = out.row(std::min(i, out.rows - 1));
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      StoreUpTo(sums[i][v], to + v * kLanes, v + 1 < kVectors ? kLanes : tail);
  }
}

template <int kVectors = kBlockVectors>
auto BlockKernel(int64_t vectors, bool pairs) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return BlockKernel<kVectors - 1>(vectors, pairs);
  }
  return pairs ? &MultiplyBlock<kVectors, true> : &MultiplyBlock<kVectors, false>;
}

// Calls `body(columns, vectors)` for even shares of whole vectors, each of at most `most`.
template <class Body>
void ForEachPanel(int64_t columns, int64_t most, Body body) {
  const int64_t vectors = CeilDiv(columns, kLanes);
  const int64_t panels = CeilDiv(vectors, most);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const Range share = EvenShare(vectors, panels, panel);
    body(Range{share.begin * kLanes, std::min(columns, share.end * kLanes)}, share.size());
  }
}

void MultiplyTiles(const TileProduct& product, Feeder& feeder) {
  const bool pairs = product.precision == Precision::kBfloat16;
  const int64_t row_stride = product.transposed ? 1 : product.left.stride;
  const int64_t term_stride = product.transposed ? product.left.stride : 1;
  const int64_t slices = CeilDiv(product.right.rows, kMostDepth);
  ForEachPanel(product.out.columns, kBlockVectors, [&](Range columns, int64_t vectors) {
    const auto multiply = BlockKernel(vectors, pairs);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Range terms = EvenShare(product.right.rows, slices, slice);
      const bool starts = slice == 0 && product.start != nullptr;
      Block block{product.out.Columns(columns),
                  product.left.data + terms.begin * term_stride,
                  row_stride,
                  term_stride,
                  product.right.Rows(terms).Columns(columns),
                  starts ? product.start + columns.begin : nullptr};
      for (int64_t left = product.out.rows; left > 0; left -= kBlockRows) {
        block.out.rows = std::min(left, kBlockRows);
        multiply(block,
                 feeder.Step(block.out.rows * columns.size() * terms.size() * (pairs ? 2 : 1)));
        block.out.data += kBlockRows * block.out.stride;
        block.left += kBlockRows * row_stride;
      }
    }
  });
}

// A panel has a row for each bit of a mask, or for each two. It fits the first-level cache, and one
// of its rows fits the registers.
constexpr int64_t kMaskBits = 64;
constexpr int PanelVectors(bool pairs) {
  return std::min<int>(HWY_REGISTERS - 3, (pairs ? 224 : 112) / kLanes);
}

using Masks = std::array<uint64_t, kMaskBits>;

// Swaps the off-diagonal halves, then the quarters within each, and so on.
void TransposeBits(Masks& masks) {
  uint64_t low = 0xFFFFFFFF;
  HWY_UNROLL(6)
  for (int half = 32; half > 0; half /= 2) {
    for (int first = 0; first < kMaskBits; first += 2 * half) {
      for (int i = first; i < first + half; ++i) {
        const uint64_t differing = ((masks[i] >> half) ^ masks[i + half]) & low;
        masks[i] ^= differing << half;
        masks[i + half] ^= differing;
      }
    }
    low ^= low << (half / 2);
  }
}

// Row i of `sums` += factor(i, j) panel[j, :] for the terms j that mask i has a bit of.
struct MaskedProduct {
  Tile sums;
  const uint64_t* masks;
  int64_t mask_stride;
  const float* factors;
  int64_t stride_i;
  int64_t stride_j;
  Tile panel;
};

template <int kVectors, bool kPairs>
HWY_NOINLINE void MultiplyMasked(const MaskedProduct product, PrefetchList::Cursor lines) {
  const Tag tag;
  for (int64_t i = 0; i < product.sums.rows; ++i) {
    float* out = product.sums.row(i);
    const float* factors = product.factors + i * product.stride_i;
    Vector sums[kVectors];
    HWY_UNROLL(32)
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::LoadU(tag, out + v * kLanes);
    for (int request = 0; request < (kPairs ? 8 : 4); ++request) lines.Request();
    uint64_t mask = product.masks[i * product.mask_stride];
    if (kPairs) mask = (mask | mask >> 1) & 0x5555555555555555;
    for (; mask != 0; mask &= mask - 1) {
      const auto j =
          static_cast<int64_t>(hwy::Num0BitsBelowLS1Bit_Nonzero64(mask) >> (kPairs ? 1 : 0));
      const Vector factor = hn::Set(tag, factors[j * product.stride_j]);
      const float* row = product.panel.row(j);
      HWY_UNROLL(32)
      for (int v = 0; v < kVectors; ++v)
        sums[v] = AddProducts<kPairs>(factor, hn::LoadU(tag, row + v * kLanes), sums[v]);
    }
    HWY_UNROLL(32)
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], tag, out + v * kLanes);
  }
  lines.RequestRest();
}

template <bool kPairs, int kVectors = PanelVectors(kPairs)>
auto MaskedKernel(int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return MaskedKernel<kPairs, kVectors - 1>(vectors);
  }
  return &MultiplyMasked<kVectors, kPairs>;
}

// For each run of a mask's terms, the masks of all columns.
std::vector<Masks> MasksByColumn(const uint64_t* passes, int64_t rows, int64_t words) {
  std::vector<Masks> all(CeilDiv(rows, kMaskBits) * words);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t word = 0; word < words; ++word)
      all[row / kMaskBits * words + word][row % kMaskBits] = passes[row * words + word];
  }
  for (Masks& masks : all) TransposeBits(masks);
  return all;
}

void MultiplyPassed(const TileProduct& product, Feeder& feeder) {
  const bool pairs = product.precision == Precision::kBfloat16;
  const auto& [out, left, right] = std::tie(product.out, product.left, product.right);
  const auto [passes, rows, columns] = product.passes;
  const int64_t words = MaskWords(columns);
  const std::vector<Masks> by_column = MasksByColumn(passes, product.transposed ? rows : 0, words);
  ForEachPanel(out.columns, PanelVectors(pairs), [&](Range panel, int64_t vectors) {
    const auto multiply = pairs ? MaskedKernel<true>(vectors) : MaskedKernel<false>(vectors);
    for (int64_t run = 0; const Range terms : Chunks(right.rows, kMaskBits / (pairs ? 2 : 1))) {
      for (const Range some : Chunks(out.rows, kMaskBits)) {
        const Tile sums = out.Rows(some).Columns(panel);
        const Tile factors = right.Rows(terms).Columns(panel);
        multiply(product.transposed
                     ? MaskedProduct{sums, by_column[run * words + some.begin / kMaskBits].data(),
                                     1, left.row(terms.begin) + some.begin, 1, left.stride, factors}
                     : MaskedProduct{sums, passes + some.begin * words + run, words,
                                     left.row(some.begin) + terms.begin, left.stride, 1, factors},
                 feeder.Step(some.size() * panel.size() * terms.size() * (pairs ? 2 : 1)));
      }
      ++run;
    }
  });
}

bool MultipliesPairs() { return HWY_NATIVE_DOT_BF16 != 0; }

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(MultiplyTiles);
HWY_EXPORT(MultiplyPassed);
HWY_EXPORT(MultipliesPairs);

void Multiply(const TileProduct& product, Feeder& feeder) {
  if (product.passes.bits != nullptr) return HWY_DYNAMIC_DISPATCH(MultiplyPassed)(product, feeder);
  HWY_DYNAMIC_DISPATCH(MultiplyTiles)(product, feeder);
}

bool HasBfloat16Products() { return HWY_DYNAMIC_DISPATCH(MultipliesPairs)(); }

}  // namespace mqgnn
#endif
