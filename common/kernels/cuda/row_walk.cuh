#pragma once

// A warp goes through the entries of one row of a sparse matrix, for one slice of the result.
//
// To balance skewed degrees, the matrix's entries are cut into windows. A row's own warp takes its
// entries up to the first boundary that is a window or more past its start. Each later window of a
// hub is taken beforehand by a warp of its own, and the row's warp merges their results in order.
//
// What a lane does is up to a class `Sums`, which has:
//
//   Work                     the kernels' argument, whose slices() says how many there are
//   state                    all that the lane has so far
//   Sums(work, row, first)   `first` is the row's first entry, and the slice is blockIdx.y
//   idle()                   whether the lane has no part in the slice, and so leaves at once
//   Add(first, past)         takes in some entries
//   Merge(state)             takes in those of a window
//   Store()                  writes the row's result

#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

inline constexpr int64_t kWindow = 128;  // Entries.

template <class Sums>
struct RowWalk {
  using State = decltype(Sums::state);

  Sums::Work work;
  const int64_t* offsets;
  const SparseMatrix::Entry* entries;
  int64_t rows;
  State* windows;  // Written only where a window is a hub's.

  __device__ State& StateOf(int64_t window) const {
    return windows[(window * work.slices() + blockIdx.y) * kLanes + Lane()];
  }
};

template <class Sums>
__global__ void WalkWindows(RowWalk<Sums> walk) {
  const int64_t begin = WarpInGrid() * kWindow;
  if (begin >= walk.offsets[walk.rows]) return;
  const int64_t row = RowOf(walk.offsets, walk.rows, begin);
  if (begin - walk.offsets[row] < kWindow) return;
  const int64_t end = walk.offsets[row + 1];
  Sums sums(walk.work, row, walk.entries + walk.offsets[row]);
  if (sums.idle()) return;
  sums.Add(walk.entries + begin, walk.entries + (end < begin + kWindow ? end : begin + kWindow));
  walk.StateOf(WarpInGrid()) = sums.state;
}

template <class Sums>
__global__ void WalkRows(RowWalk<Sums> walk) {
  const int64_t row = WarpInGrid();
  if (row >= walk.rows) return;
  const int64_t begin = walk.offsets[row];
  const int64_t end = walk.offsets[row + 1];
  Sums sums(walk.work, row, walk.entries + begin);
  if (sums.idle()) return;
  int64_t window = CeilDiv(begin, kWindow) + 1;
  sums.Add(walk.entries + begin, walk.entries + (end < window * kWindow ? end : window * kWindow));
  for (; window * kWindow < end; ++window) sums.Merge(walk.StateOf(window));
  sums.Store();
}

template <class Sums>
void Walk(Gpu& gpu, const SparseMatrix& matrix, const typename Sums::Work& work) {
  const int64_t windows = CeilDiv(matrix.entries.size(), kWindow);
  const RowWalk<Sums> walk{
      work, matrix.offsets.data(), matrix.entries.data(), matrix.rows(),
      gpu.Take<typename RowWalk<Sums>::State>(windows * work.slices() * kLanes).data()};
  Launch(gpu, CeilDiv(windows, kWarps), work.slices(), WalkWindows<Sums>, walk);
  Launch(gpu, CeilDiv(matrix.rows(), kWarps), work.slices(), WalkRows<Sums>, walk);
}

}  // namespace mqgnn
