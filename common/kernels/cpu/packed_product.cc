// Only this kernel gains from the processors that count bits in vectors but have no bfloat16.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)

#include "common/base/parallel.h"
#include "common/kernels/binary.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/packed_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {

constexpr int kVectors = 4;
constexpr int64_t kWordsPerByte = 31;  // Each adds up to 8 to a count that ends at 255.

using Words = hn::RebindToUnsigned<Tag>;

// Adds the bits in which `row` and a tile of outputs differ, over `span` of their words. Bits are
// counted within bytes, which is all that AVX2 and NEON do quickly, and widened once.
template <bool kMasked>
HWY_INLINE void CountDiffering(const uint32_t* row, const uint32_t* mask, Range span,
                               const uint32_t* weights, int64_t stride, hn::Vec<Words>* differing) {
  const Words tag;
  const hn::Repartition<uint8_t, Words> bytes;
  hn::Vec<decltype(bytes)> counts[kVectors];
  HWY_UNROLL(4)
  for (auto& count : counts) count = hn::Zero(bytes);
  for (int64_t word = span.begin; word < span.end; ++word) {
    const auto signs = hn::Set(tag, row[word]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      auto bits = hn::Xor(signs, hn::LoadU(tag, weights + word * stride + v * kLanes));
      if constexpr (kMasked) bits = hn::And(bits, hn::Set(tag, mask[word]));
      counts[v] = hn::Add(counts[v], hn::PopulationCount(hn::BitCast(bytes, bits)));
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) differing[v] = hn::Add(differing[v], hn::SumsOf4(counts[v]));
}

// A lane to an output. `weights` has the words of all weight rows side by side, `stride` to a word.
template <bool kMasked>
HWY_INLINE void MultiplyRow(const PackedProduct& product, int64_t i, const uint32_t* weights,
                            int64_t stride) {
  const Tag floats;
  const Words tag;
  const int64_t words = SignWords(product.input.width);
  const int64_t outputs = product.weight.rows;
  const uint32_t* row = product.input.row(i);
  int64_t kept = kMasked ? 0 : product.input.width;
  for (int64_t word = 1; kMasked && word <= words; ++word) kept += std::popcount(row[words + word]);
  for (int64_t first = 0; first < outputs; first += kVectors * kLanes) {
    hn::Vec<Words> differing[kVectors];
    HWY_UNROLL(4)
    for (auto& count : differing) count = hn::Zero(tag);
    for (int64_t word = 1; word <= words; word += kWordsPerByte) {
      const Range span{word, std::min(word + kWordsPerByte, words + 1)};
      CountDiffering<kMasked>(row, row + words, span, weights + first, stride, differing);
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = first + v * kLanes;
      if (at >= outputs) break;
      const Vector counts =
          hn::ConvertTo(floats, hn::BitCast(hn::RebindToSigned<Tag>(), differing[v]));
      const Vector sizes = hn::Mul(hn::Set(floats, product.input.size(i)),
                                   hn::BitCast(floats, hn::LoadU(tag, weights + at)));
      const Vector inner =
          hn::MulAdd(counts, hn::Set(floats, -2), hn::Set(floats, static_cast<float>(kept)));
      StoreUpTo(hn::Mul(sizes, inner), product.out + i * outputs + at, outputs - at);
    }
  }
}

void MultiplyRows(const PackedProduct& product, Range rows, const uint32_t* weights,
                  int64_t stride) {
  constexpr int64_t kAhead = 4;
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    if (i + kAhead < rows.end) __builtin_prefetch(product.input.row(i + kAhead));
    product.input.masked ? MultiplyRow<true>(product, i, weights, stride)
                         : MultiplyRow<false>(product, i, weights, stride);
  }
}

}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(MultiplyRows);

void Run(const PackedProduct& product) {
  constexpr int64_t kWidestTile = 64;
  const PackedRows& weight = product.weight;
  const int64_t stride = CeilDiv(weight.rows, kWidestTile) * kWidestTile;
  Array<uint32_t> weights(PackedWidth(weight.width) * stride, 0);
  for (int64_t j = 0; j < weight.rows; ++j) {
    for (int64_t word = 0; word < PackedWidth(weight.width); ++word)
      weights[word * stride + j] = weight.row(j)[word];
  }
  ParallelFor(product.input.rows, 512, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(MultiplyRows)(product, rows, weights.data(), stride);
  });
}

}  // namespace mqgnn
#endif
