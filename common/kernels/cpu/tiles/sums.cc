#include "common/kernels/cpu/tiles/sums.h"

#include <algorithm>
#include <ranges>

#include "common/base/chunks.h"
#include "common/base/parallel.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/tiles/sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/targets.h>

#include "common/kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

constexpr int kMostVectors = HWY_REGISTERS / 2;  // Sums that stay in registers at once.
// A hub is summed in runs of this many entries, which keeps small terms from being rounded away
// against a large total.
constexpr int64_t kRunEntries = 256;
constexpr int64_t kRequestedFloats = 4096;  // That are on their way at a time.

// Walks the places of a tile.
struct Places {
  Places(Tile to, int64_t width, int64_t first)
      : stride(to.stride),
        width(width),
        end(to.columns / width * width),
        row(to.row(first * width / end)),
        at(first * width % end) {}

  HWY_INLINE float* Next() {
    float* place = row + at;
    if ((at += width) == end) {
      at = 0;
      row += stride;
    }
    return place;
  }

  int64_t stride;
  int64_t width;
  int64_t end;
  float* row;
  int64_t at;
};

// With each source that it reads, it requests one that comes later. Requests in bursts would stall
// the processor.
template <int kVectors, bool kRequests>
HWY_NOINLINE void SumColumns(const TileSums& work, Range rows, Range columns, Places places) {
  const Tag tag;
  constexpr int kLast = kVectors - 1;
  const int64_t tail = columns.size() - kLast * kLanes;
  const int64_t* offsets = work.input.matrix->offsets.data();
  const std::span<const SparseMatrix::Entry> entries = work.input.matrix->entries;
  const RowsView input = work.input.rows;
  const int64_t ahead = std::clamp<int64_t>(kRequestedFloats / input.width, 4, 64);
  const auto source = [&](int64_t entry) {
    const float* row = input.row(Index(entries[entry].column)) + columns.begin;
    asm("" : "+r"(row));  // Else the compiler spends a register on each vector's offset.
    return row;
  };
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* out = places.Next() + columns.begin;
    bool add = work.mode == Output::kAdd;
    for (int64_t entry = offsets[row]; true; add = true) {
      // Without the unrolling, the compiler keeps the sums in memory.
      Vector sums[kVectors];
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(tag);
      HWY_UNROLL(1)
      for (const int64_t end = std::min(offsets[row + 1], entry + kRunEntries); entry < end;
           ++entry) {
        const float* from = source(entry);
        const Vector weight = hn::Set(tag, entries[entry].weight);
        HWY_UNROLL(16)
        for (int v = 0; v < kLast; ++v)
          sums[v] = hn::MulAdd(weight, hn::LoadU(tag, from + v * kLanes), sums[v]);
        sums[kLast] = hn::MulAdd(weight, hn::LoadN(tag, from + kLast * kLanes, tail), sums[kLast]);
        if constexpr (kRequests) {
          const float* later = source(std::min(entry + ahead, std::ssize(entries) - 1));
          HWY_UNROLL(16)
          for (int64_t at = 0; at <= kLast * kLanes; at += kLineFloats)
            __builtin_prefetch(later + at);
          __builtin_prefetch(later + columns.size() - 1);
        }
      }
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v) {
        float* to = out + v * kLanes;
        const int64_t lanes = v < kLast ? kLanes : tail;
        StoreUpTo(add ? hn::Add(sums[v], LoadUpTo(to, lanes)) : sums[v], to, lanes);
      }
      if (entry == offsets[row + 1]) break;
    }
  }
}

template <int kVectors = kMostVectors>
auto ColumnsKernel(int64_t columns, bool requested) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return ColumnsKernel<kVectors - 1>(columns, requested);
  }
  return requested ? &SumColumns<kVectors, false> : &SumColumns<kVectors, true>;
}

void SumTileRows(const TileSums& work) {
  const RowsView input = work.input.rows;
  Places places(work.to, input.width, work.first);
  if (work.input.matrix != nullptr && input.width <= kMostVectors * kLanes)
    return ColumnsKernel(input.width, work.requested)(work, work.rows, {0, input.width}, places);
  for (int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    if (work.input.matrix == nullptr) {
      std::copy_n(input.row(row), input.width, places.Next());
      continue;
    }
    for (const Range columns : Chunks(input.width, kMostVectors * kLanes))
      ColumnsKernel(columns.size(), work.requested)(work, {row, row + 1}, columns, places);
    places.Next();
  }
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(SumTileRows);

const char* VectorInstructions() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets()[0]); }

void SumInto(const TileSums& sums) { HWY_DYNAMIC_DISPATCH(SumTileRows)(sums); }

void SparseProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode) {
  if (input.width == 0) return;
  // Threads take equal shares of rows plus entries, so skewed degrees do not leave one behind.
  const auto row_at = [&](int64_t work) {
    const auto rows = std::views::iota(int64_t{0}, matrix.rows());
    const auto before = [&](int64_t row) { return row + matrix.offsets[row] < work; };
    return static_cast<int64_t>(std::ranges::partition_point(rows, before) - rows.begin());
  };
  const int64_t grain = std::max<int64_t>(64, (int64_t{1} << 18) / input.width);
  const Tile all{out, matrix.rows(), input.width, input.width};
  ParallelFor(matrix.rows() + matrix.entries.size(), grain, [&](Range work) {
    const Range rows{.begin = row_at(work.begin), .end = row_at(work.end)};
    SumInto({.to = all.Rows(rows), .input = {&matrix, input}, .rows = rows, .mode = mode});
  });
}

}  // namespace mqgnn
#endif
