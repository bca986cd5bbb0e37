#include "common/kernels/cpu/tiles/products.h"

#include <array>
#include <bit>
#include <cstring>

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

constexpr int64_t kMaskBits = 64;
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

// A panel has the right factor's row for each bit of a mask. It fits the first-level cache, and one
// of its rows fits the registers. Add takes the next terms off a mask; the left factor's value for
// bit j is `step` x j on from `left`.
struct FloatPanel {
  using Value = float;
  static constexpr int kVectors = std::min<int>(HWY_REGISTERS - 3, 112 / kLanes);

  void Set(Tile right, Range terms) { rows = right.Rows(terms); }

  template <int kCount>
  HWY_INLINE void Add(uint64_t& mask, const float* left, int64_t step, Vector* sums) const {
    const int64_t j = std::countr_zero(mask);
    mask &= mask - 1;
    const Vector factor = hn::Set(Tag(), left[j * step]);
    const float* row = rows.row(j);
    HWY_UNROLL(32)
    for (int v = 0; v < kCount; ++v)
      sums[v] = hn::MulAdd(factor, hn::LoadU(Tag(), row + v * kLanes), sums[v]);
  }

  Tile rows;
};

// In bfloat16, any two rows are interleaved into pairs as they are read. That works within 16
// bytes, so each 16 of a row have four columns of one vector of sums, and then four of the next.
class HalfPanel {
 public:
  using Value = uint16_t;
  static constexpr int kVectors = std::min<int>(HWY_REGISTERS - 4, 224 / kLanes);

  HalfPanel() { std::ranges::fill(rows_[kMaskBits], 0); }

  void Set(Tile right, Range terms) {
    const hn::Repartition<uint8_t, Tag> bytes;
    const hn::Repartition<uint64_t, Tag> fours;
    const auto by_row =
        hn::Dup128VecFromValues(bytes, 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    for (int64_t j = 0; j < terms.size(); j += 2) {
      const auto load = [&](int64_t at) HWY_ATTR {
        const Vector pairs = hn::LoadU(Tag(), right.row((terms.begin + j) / 2) + at);
        return hn::BitCast(fours, hn::TableLookupBytes(hn::BitCast(bytes, pairs), by_row));
      };
      for (int64_t at = 0; at < right.columns; at += 2 * kLanes) {
        const auto first = load(at);
        const auto second = at + kLanes < right.columns ? load(at + kLanes) : first;
        hn::Store(hn::BitCast(kHalves, hn::InterleaveLower(fours, first, second)), kHalves,
                  &rows_[j][at]);
        hn::Store(hn::BitCast(kHalves, hn::InterleaveUpper(fours, first, second)), kHalves,
                  &rows_[j + 1][at]);
      }
    }
  }

  // A last bit by itself is paired with the row of zeros.
  template <int kCount>
  HWY_INLINE void Add(uint64_t& mask, const uint16_t* left, int64_t step, Vector* sums) const {
    const int64_t j = std::countr_zero(mask);
    mask &= mask - 1;
    const int64_t k = std::countr_zero(mask);
    mask &= mask - 1;
    const Vector factor = hn::BitCast(
        Tag(),
        hn::OddEven(Spread(left + (k & (kMaskBits - 1)) * step - 1), Spread(left + j * step)));
    HWY_UNROLL(16)
    for (int v = 0; v < kCount; v += 2) {
      const auto one = hn::Load(kHalves, &rows_[j][v * kLanes]);
      const auto other = hn::Load(kHalves, &rows_[k][v * kLanes]);
      sums[v] = AddProducts<true>(
          factor, hn::BitCast(Tag(), hn::InterleaveLower(kHalves, one, other)), sums[v]);
      if (v + 1 == kCount) break;
      sums[v + 1] = AddProducts<true>(
          factor, hn::BitCast(Tag(), hn::InterleaveUpper(kHalves, one, other)), sums[v + 1]);
    }
  }

 private:
  static constexpr hn::Repartition<uint16_t, Tag> kHalves{};

  // Two values in every lane, which takes only a load.
  static HWY_INLINE hn::Vec<decltype(kHalves)> Spread(const uint16_t* two) {
    float word = 0;
    std::memcpy(&word, two, sizeof(word));
    return hn::BitCast(kHalves, hn::Set(Tag(), word));
  }

  alignas(64) uint16_t rows_[kMaskBits + 1][kVectors * kLanes];
};

// Row i of `sums` += left(i, j) panel[j, :] for the bits j of mask i.
template <class Panel>
struct MaskedProduct {
  Tile sums;
  const uint64_t* masks;
  int64_t mask_stride;
  const Panel::Value* left;
  int64_t stride_i;
  int64_t stride_j;
};

template <int kVectors, class Panel>
HWY_NOINLINE void MultiplyMasked(const MaskedProduct<Panel> product, const Panel& panel,
                                 PrefetchList::Cursor lines) {
  const Tag tag;
  for (int64_t i = 0; i < product.sums.rows; ++i) {
    float* out = product.sums.row(i);
    Vector sums[kVectors];
    HWY_UNROLL(32)
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::LoadU(tag, out + v * kLanes);
    for (size_t request = 0; request < 16 / sizeof(*product.left); ++request) lines.Request();
    for (uint64_t mask = product.masks[i * product.mask_stride]; mask != 0;)
      panel.template Add<kVectors>(mask, product.left + i * product.stride_i, product.stride_j,
                                   sums);
    HWY_UNROLL(32)
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], tag, out + v * kLanes);
  }
  lines.RequestRest();
}

template <class Panel, int kVectors = Panel::kVectors>
auto MaskedKernel(int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return MaskedKernel<Panel, kVectors - 1>(vectors);
  }
  return &MultiplyMasked<kVectors, Panel>;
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

template <class Panel>
void MultiplyPassedWith(const TileProduct& product, Feeder& feeder) {
  const auto* left = reinterpret_cast<const Panel::Value*>(product.left.data);
  const int64_t stride = product.left.stride * (std::is_same_v<Panel, HalfPanel> ? 2 : 1);
  const Passes passes = product.passes;
  const int64_t words = MaskWords(passes.columns);
  const std::vector<Masks> by_column =
      MasksByColumn(passes.bits, product.transposed ? passes.rows : 0, words);
  Panel panel;
  ForEachPanel(product.out.columns, Panel::kVectors, [&](Range columns, int64_t vectors) {
    const auto multiply = MaskedKernel<Panel>(vectors);
    for (const Range terms : Chunks(product.transposed ? passes.rows : passes.columns, kMaskBits)) {
      panel.Set(product.right.Columns(columns), terms);
      const int64_t run = terms.begin / kMaskBits;
      for (const Range some : Chunks(product.out.rows, kMaskBits)) {
        const Tile sums = product.out.Rows(some).Columns(columns);
        multiply(
            product.transposed
                ? MaskedProduct<Panel>{sums, by_column[run * words + some.begin / kMaskBits].data(),
                                       1, left + terms.begin * stride + some.begin, 1, stride}
                : MaskedProduct<Panel>{sums, passes.bits + some.begin * words + run, words,
                                       left + some.begin * stride + terms.begin, stride, 1},
            panel, feeder.Step(some.size() * columns.size() * terms.size()));
      }
    }
  });
}

void MultiplyPassed(const TileProduct& product, Feeder& feeder) {
  product.precision == Precision::kBfloat16 ? MultiplyPassedWith<HalfPanel>(product, feeder)
                                            : MultiplyPassedWith<FloatPanel>(product, feeder);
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
