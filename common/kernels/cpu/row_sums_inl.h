// The sparse product's inner loops. Like the files that include it, it is compiled once per
// instruction set, so its guard flips with Highway's.
#if defined(MQGNN_ROW_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MQGNN_ROW_SUMS_INL_H
#undef MQGNN_ROW_SUMS_INL_H
#else
#define MQGNN_ROW_SUMS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "common/kernels/sparse_matrix.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
using Entries = std::span<const SparseMatrix::Entry>;

inline constexpr int64_t kLanes = hn::MaxLanes(Tag());

// Stores the first `count` lanes, or all if there are fewer. A masked store is slow on AVX2.
HWY_INLINE void StoreUpTo(Vector values, float* to, int64_t count) {
  if (count >= kLanes) {
    hn::StoreU(values, Tag(), to);
  } else {
    hn::StoreN(values, Tag(), to, count);
  }
}

HWY_INLINE Vector LoadUpTo(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(Tag(), from) : hn::LoadN(Tag(), from, count);
}

// Requests the sources of some rows of a matrix a little ahead of their use.
class RowRequests {
 public:
  RowRequests(const SparseMatrix& matrix, RowsView input, Range rows)
      : entries_(matrix.entries.data()),
        input_(input),
        next_(matrix.offsets[rows.begin]),
        end_(matrix.offsets[rows.end]) {}

  // Before the entries up to `entry` are read.
  HWY_INLINE void Reach(int64_t entry) {
    for (; next_ < std::min(end_, entry + ahead_); ++next_) {
      const float* row = input_.row(Index(entries_[next_].column));
      for (int64_t at = 0; at < floats_; at += 16) __builtin_prefetch(row + at);
      __builtin_prefetch(row + floats_ - 1);
    }
  }

 private:
  const SparseMatrix::Entry* entries_;
  RowsView input_;
  int64_t next_;
  int64_t end_;
  int64_t ahead_ = std::max<int64_t>(2, 1024 / input_.width);
  // Past this the processor's own prefetcher has caught on.
  int64_t floats_ = std::min<int64_t>(input_.width, 128);
};

// Sums columns [first, first + count) of the entries' rows, which take kVectors vectors.
template <int kVectors>
HWY_INLINE void SumTile(Entries entries, RowsView input, int64_t first, int64_t count, bool add,
                        float* HWY_RESTRICT out) {
  if constexpr (kVectors > 1) {
    if (count <= (kVectors - 1) * kLanes) {
      SumTile<kVectors - 1>(entries, input, first, count, add, out);
      return;
    }
  }
  const Tag tag;
  constexpr int kLast = kVectors - 1;
  const int64_t tail = count - kLast * kLanes;
  out += first;
  // Without the unrolling, the compiler keeps the sums in memory.
  Vector sums[kVectors];
  HWY_UNROLL(16)
  for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(tag);
  for (const auto& entry : entries) {
    const float* row = input.row(Index(entry.column)) + first;
    const Vector weight = hn::Set(tag, entry.weight);
    HWY_UNROLL(16)
    for (int v = 0; v < kVectors; ++v) {
      const float* from = row + v * kLanes;
      sums[v] = hn::MulAdd(weight, v < kLast ? hn::LoadU(tag, from) : hn::LoadN(tag, from, tail),
                           sums[v]);
    }
  }
  HWY_UNROLL(16)
  for (int v = 0; v < kVectors; ++v) {
    float* to = out + v * kLanes;
    const int64_t lanes = v < kLast ? kLanes : tail;
    StoreUpTo(add ? hn::Add(sums[v], hn::LoadN(tag, to, lanes)) : sums[v], to, lanes);
  }
}

// Writes one row of matrix x input to `out`, or adds it.
HWY_INLINE void SumRow(const SparseMatrix& matrix, RowsView input, int64_t row, bool add,
                       float* out, RowRequests* requests) {
  constexpr int kVectors = 8;  // Sums that stay in registers at once.
  // A hub is summed in runs of this many entries. That keeps the run's rows in cache between column
  // tiles, and keeps small terms from being rounded away against a large total.
  constexpr int64_t kRunEntries = 256;
  int64_t begin = matrix.offsets[row];
  do {
    const int64_t end = std::min(matrix.offsets[row + 1], begin + kRunEntries);
    if (requests != nullptr) requests->Reach(end);
    const Entries run = matrix.entries.span().subspan(begin, end - begin);
    for (int64_t first = 0; first < input.width; first += kVectors * kLanes) {
      SumTile<kVectors>(run, input, first, std::min(input.width - first, kVectors * kLanes), add,
                        out);
    }
    add = true;
    begin = end;
  } while (begin < matrix.offsets[row + 1]);
}

}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
