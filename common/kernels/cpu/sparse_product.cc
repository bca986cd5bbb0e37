#include <algorithm>
#include <ranges>

#include "common/base/parallel.h"
#include "common/kernels/sparse_matrix.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/sparse_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Entries = std::span<const SparseMatrix::Entry>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());

// Sums that stay in registers at once.
constexpr int kMaxVectors = 8;

// A hub is summed in runs of this many entries. That keeps the run's rows in cache between column
// tiles, and keeps small terms from being rounded away against a large total.
constexpr int64_t kRunEntries = 256;

// How far ahead of the sum the input rows are requested from memory.
constexpr int64_t kPrefetchBytes = 4096;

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
  const size_t tail = count - kLast * kLanes;
  const auto load = [&](const float* from, int v) HWY_ATTR {
    return v < kLast ? hn::LoadU(tag, from + v * kLanes) : hn::LoadN(tag, from + v * kLanes, tail);
  };
  hn::Vec<Tag> sums[kVectors];
  for (auto& sum : sums) sum = hn::Zero(tag);
  for (const auto& entry : entries) {
    const float* row = input.row(Index(entry.column)) + first;
    const auto weight = hn::Set(tag, entry.weight);
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::MulAdd(weight, load(row, v), sums[v]);
  }
  out += first;
  if (add) {
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], load(out, v));
  }
  for (int v = 0; v < kLast; ++v) hn::StoreU(sums[v], tag, out + v * kLanes);
  if (tail == kLanes) {  // A masked store is slow on AVX2.
    hn::StoreU(sums[kLast], tag, out + kLast * kLanes);
  } else {
    hn::StoreN(sums[kLast], tag, out + kLast * kLanes, tail);
  }
}

HWY_INLINE void Prefetch(const float* row, int64_t width) {
  // Past this the processor's own prefetcher has caught on.
  const int64_t floats = std::min<int64_t>(width, 128);
  for (int64_t at = 0; at < floats; at += 16) __builtin_prefetch(row + at);
  __builtin_prefetch(row + floats - 1);
}

void SumRows(const SparseMatrix& matrix, RowsView input, Range rows, Output mode, float* out) {
  const int64_t width = input.width;
  const int64_t ahead = std::max<int64_t>(2, kPrefetchBytes / (4 * width));
  const int64_t last_entry = matrix.offsets[rows.end];
  int64_t fetched = matrix.offsets[rows.begin];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    int64_t begin = matrix.offsets[row];
    bool add = mode == Output::kAdd;
    do {
      const int64_t end = std::min(matrix.offsets[row + 1], begin + kRunEntries);
      for (; fetched < std::min(last_entry, end + ahead); ++fetched) {
        Prefetch(input.row(Index(matrix.entries[fetched].column)), width);
      }
      const Entries run = matrix.entries.span().subspan(begin, end - begin);
      for (int64_t first = 0; first < width; first += kMaxVectors * kLanes) {
        SumTile<kMaxVectors>(run, input, first, std::min(width - first, kMaxVectors * kLanes), add,
                             out + row * width);
      }
      add = true;
      begin = end;
    } while (begin < matrix.offsets[row + 1]);
  }
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(SumRows);

void SparseProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode) {
  if (input.width == 0) return;
  // Threads take equal shares of rows plus entries, so skewed degrees do not leave one behind.
  const auto row_at = [&](int64_t work) {
    const auto rows = std::views::iota(int64_t{0}, matrix.rows());
    const auto before = [&](int64_t row) { return row + matrix.offsets[row] < work; };
    return static_cast<int64_t>(std::ranges::partition_point(rows, before) - rows.begin());
  };
  const int64_t grain = std::max<int64_t>(64, (int64_t{1} << 18) / input.width);
  ParallelFor(matrix.rows() + matrix.entries.size(), grain, [&](Range work) {
    const Range rows{.begin = row_at(work.begin), .end = row_at(work.end)};
    HWY_DYNAMIC_DISPATCH(SumRows)(matrix, input, rows, mode, out);
  });
}

}  // namespace mqgnn
#endif
