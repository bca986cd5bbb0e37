// It packs nothing, so that many small products are as fast as one large one.
#include "common/kernels/matrix_product.h"

#include "common/base/chunks.h"
#include "common/base/parallel.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/matrix_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/kernels/cpu/row_sums_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

// A block of the output stays in registers while it is summed.
constexpr int64_t kBlockRows = 6;
constexpr int kBlockVectors = HWY_REGISTERS >= 32 ? 4 : 2;

// Where there are too few rows, the last is repeated. With each term it requests `pace` more floats
// from `ahead` on.
template <int kVectors, bool kWhole>
HWY_NOINLINE void MultiplyBlock(const MatrixProduct p, Range rows, Range terms, Range columns,
                                const float* ahead, int64_t pace) {
  const Tag tag;
  const float* left[kBlockRows];
  Vector sums[kBlockRows][kVectors];
  for (int64_t i = 0; i < kBlockRows; ++i) {
    left[i] = p.left + std::min(rows.begin + i, rows.end - 1) * p.row_stride;
    const float* to = p.out + (rows.begin + i) * p.columns + columns.begin;
    for (int v = 0; v < kVectors; ++v) {
      sums[i][v] = hn::Zero(tag);
      __builtin_prefetch(to + v * kLanes, 1);
    }
  }
  HWY_UNROLL(1)  // Unrolled, it makes the compiler spill the sums.
  for (int64_t k = terms.begin; k < terms.end; ++k) {
    __builtin_prefetch(ahead + (k - terms.begin) * pace, 0, 2);
    const float* from = p.right + k * p.columns + columns.begin;
    Vector right[kVectors];
    for (int v = 0; v < kVectors; ++v)
      right[v] = kWhole ? hn::LoadU(tag, from + v * kLanes) : hn::LoadN(tag, from, columns.size());
    for (int64_t i = 0; i < kBlockRows; ++i) {
      const Vector value = hn::Set(tag, left[i][k * p.depth_stride]);
      for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(value, right[v], sums[i][v]);
    }
  }
  const int64_t lanes = kWhole ? kLanes : columns.size();
  HWY_UNROLL(6)
  for (int64_t i = 0; i < kBlockRows; ++i) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      if (i >= rows.size()) break;
      float* to = p.out + (rows.begin + i) * p.columns + columns.begin + v * kLanes;
      StoreUpTo(terms.begin > 0 ? hn::Add(sums[i][v], hn::LoadN(tag, to, lanes)) : sums[i][v], to,
                lanes);
    }
  }
}

void MultiplyDense(const MatrixProduct& product, Range all) {
  constexpr int64_t kMostDepth = 128;  // So much of `right` stays in the nearest caches.
  for (const Range terms : Chunks(product.depth, kMostDepth)) {
    const float* next = product.right + terms.end * product.columns;
    for (int64_t first = 0; first < product.columns;) {
      const bool whole = first + kBlockVectors * kLanes <= product.columns;
      const Range columns{first,
                          std::min(product.columns, first + (whole ? kBlockVectors : 1) * kLanes)};
      const auto multiply = whole ? MultiplyBlock<kBlockVectors, true> : MultiplyBlock<1, false>;
      for (const Range rows : Chunks(all, kBlockRows)) {
        // Rows of `left` come from afar, or if it is transposed, those of `right`.
        const bool by_rows = product.depth_stride == 1;
        const int64_t pace =
            by_rows ? kBlockRows : CeilDiv(kBlockRows * kBlockVectors * kLanes, all.size());
        multiply(product, rows, terms, columns,
                 by_rows ? product.left + (rows.end + kBlockRows) * product.row_stride
                         : std::exchange(next, next + pace * terms.size()),
                 pace);
      }
      first = columns.end;
    }
  }
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(MultiplyDense);

void Run(const MatrixProduct& product) {
  if (product.depth == 0) std::fill_n(product.out, product.rows * product.columns, 0);
  const int64_t blocks = std::clamp<int64_t>(CeilDiv(product.rows, 6L * ParallelThreads()), 1, 24);
  ParallelFor(product.rows, 6 * blocks,
              [&](Range rows) { HWY_DYNAMIC_DISPATCH(MultiplyDense)(product, rows); });
}

}  // namespace mqgnn
#endif
