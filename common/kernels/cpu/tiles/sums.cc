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
constexpr int64_t kRequestedFloats = 6144;  // That are on their way at a time.

// Walks the places of a tile.
struct Places {
  static Places Of(Tile to, int64_t width, int64_t first) {
    const int64_t parts = to.columns / width;
    return {to.row(first / parts), first % parts * width, width, parts * width, to.stride};
  }

  HWY_INLINE float* Next() {
    float* place = row + at;
    at += width;
    if (at == end) {
      at = 0;
      row += stride;
    }
    return place;
  }

  float* row;
  int64_t at = 0;
  int64_t width = 0;
  int64_t end = 0;
  int64_t stride = 0;
};

HWY_INLINE Vector Widen(Vector values) { return values; }
HWY_INLINE Vector Widen(hn::Vec<hn::Rebind<uint16_t, Tag>> halves) {
  return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>(), halves)));
}

// With each source that it reads, it requests one that comes later. Requests in bursts would stall
// the processor.
template <int kVectors, bool kRequests, class Value>
HWY_NOINLINE void SumColumns(const TileSums& work, Range rows, Range columns, Places places) {
  const Tag tag;
  const hn::Rebind<Value, Tag> stored;
  constexpr int kLast = kVectors - 1;
  const int64_t tail = columns.size() - kLast * kLanes;
  const int64_t* offsets = work.input.matrix->offsets.data();
  const std::span<const SparseMatrix::Entry> entries = work.input.matrix->entries;
  const RowsView input = work.input.rows;
  constexpr int64_t kAhead = std::min<int64_t>(kRequestedFloats / (kVectors * kLanes), 128);
  const int64_t ahead =
      input.width <= kLanes * kVectors * 2 ? kAhead : CeilDiv(kRequestedFloats, input.width) + 3;
  const auto source = [&](int64_t entry) {
    const auto* row =
        reinterpret_cast<const Value*>(input.row(Index(entries[entry].column))) + columns.begin;
    asm("" : "+r"(row));  // Else the compiler spends a register on each vector's offset.
    return row;
  };
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* out = places.Next();
    bool add = work.mode == Output::kAdd;
    for (int64_t entry = offsets[row]; true; add = true) {
      // Without the unrolling, the compiler keeps the sums in memory.
      Vector sums[kVectors];
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(tag);
      HWY_UNROLL(1)
      for (const int64_t end = std::min(offsets[row + 1], entry + kRunEntries); entry < end;
           ++entry) {
        const Value* from = source(entry);
        const Vector weight = hn::Set(tag, entries[entry].weight);
        HWY_UNROLL(16)
        for (int v = 0; v < kLast; ++v)
          sums[v] = hn::MulAdd(weight, Widen(hn::LoadU(stored, from + v * kLanes)), sums[v]);
        sums[kLast] =
            hn::MulAdd(weight, Widen(hn::LoadN(stored, from + kLast * kLanes, tail)), sums[kLast]);
        if constexpr (kRequests) {
          const Value* later = source(std::min(entry + ahead, std::ssize(entries) - 1));
          HWY_UNROLL(16)
          for (int64_t at = 0; at <= kLast * kLanes; at += 64 / sizeof(Value))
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
auto ColumnsKernel(int64_t columns, const TileSums& work) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return ColumnsKernel<kVectors - 1>(columns, work);
  }
  if (work.input.paired)
    return work.requested ? &SumColumns<kVectors, false, uint16_t>
                          : &SumColumns<kVectors, true, uint16_t>;
  return work.requested ? &SumColumns<kVectors, false, float> : &SumColumns<kVectors, true, float>;
}

void SumTileRows(const TileSums& work) {
  const int64_t width = work.input.width();
  Places places = Places::Of(work.to, width, work.first);
  if (work.input.matrix != nullptr && width <= kMostVectors * kLanes)
    return ColumnsKernel(width, work)(work, work.rows, {0, width}, places);
  for (int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    float* out = places.Next();
    if (work.input.matrix == nullptr) {
      std::copy_n(work.input.rows.row(row), width, out);
      continue;
    }
    for (const Range columns : Chunks(width, kMostVectors * kLanes))
      ColumnsKernel(columns.size(), work)(work, {row, row + 1}, columns, {out + columns.begin});
  }
}

void SumTerms(TileSums work, int64_t terms) {
  const Output mode = work.mode;
  for (int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    for (int64_t term = 0; term < terms; ++term) {
      work.mode = term == 0 ? mode : Output::kAdd;
      const int64_t first = term * work.to.columns;
      for (const Range some : Chunks(work.to.columns, kMostVectors * kLanes)) {
        ColumnsKernel(some.size(), work)(work, {row * terms + term, row * terms + term + 1},
                                         {first + some.begin, first + some.end},
                                         {work.to.row(row) + some.begin});
      }
    }
  }
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(SumTileRows);
HWY_EXPORT(SumTerms);

const char* VectorInstructions() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets()[0]); }

void SumInto(const TileSums& sums) { HWY_DYNAMIC_DISPATCH(SumTileRows)(sums); }

void SparseProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode,
                   int64_t terms) {
  if (input.width == 0) return;
  const Tile all{out, matrix.rows() / terms, input.width / terms, input.width / terms};
  // Threads take equal shares of rows plus entries, so skewed degrees do not leave one behind.
  const auto row_at = [&](int64_t work) {
    const auto rows = std::views::iota(int64_t{0}, all.rows);
    const auto before = [&](int64_t row) { return row + matrix.offsets[row * terms] < work; };
    return static_cast<int64_t>(std::ranges::partition_point(rows, before) - rows.begin());
  };
  const int64_t grain = std::max<int64_t>(64, (int64_t{1} << 18) / all.columns);
  ParallelFor(all.rows + matrix.entries.size(), grain, [&](Range work) {
    const Range rows{.begin = row_at(work.begin), .end = row_at(work.end)};
    const TileSums sums{all, {&matrix, input}, rows, rows.begin, false, mode};
    terms == 1 ? SumInto(sums) : HWY_DYNAMIC_DISPATCH(SumTerms)(sums, terms);
  });
}

}  // namespace mqgnn
#endif
