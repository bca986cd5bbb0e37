#include "common/kernels/cuda/row_walk.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

// Adjacent lanes are on adjacent columns.
class ProductSums {
 public:
  static constexpr int kPerLane = 4;
  static constexpr int kSlice = kPerLane * kLanes;  // Columns.

  struct Work {
    RowsView input;
    float* out;

    constexpr int64_t slices() const { return CeilDiv(input.width, kSlice); }
  };
  struct State {
    float values[kPerLane];
  };

  __device__ ProductSums(const Work& work, int64_t row, const SparseMatrix::Entry* /*first*/)
      : work_(work), row_(row) {}

  __device__ bool idle() const { return false; }

  // The lanes look up a row each, and then all of them read each row.
  __device__ void Add(const SparseMatrix::Entry* first, const SparseMatrix::Entry* past) {
    __shared__ const float* rows[kWarps][kLanes];
    __shared__ float weights[kWarps][kLanes];
    for (; first < past; first += kLanes) {
      const int count = past - first < kLanes ? static_cast<int>(past - first) : kLanes;
      if (Lane() < count) {
        const SparseMatrix::Entry entry = first[Lane()];
        rows[Warp()][Lane()] = work_.input.row(Index(entry.column));
        weights[Warp()][Lane()] = entry.weight;
      }
      __syncwarp();
#pragma unroll 4
      for (int i = 0; i < count; ++i) AddRow(rows[Warp()][i], weights[Warp()][i]);
      __syncwarp();
    }
  }

  __device__ void Merge(const State& window) {
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) state.values[k] += window.values[k];
  }

  __device__ void Store() const {
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      if (ColumnOf(k) < width()) work_.out[row_ * width() + ColumnOf(k)] = state.values[k];
    }
  }

  State state = {};

 private:
  __device__ int64_t width() const { return work_.input.width; }
  __device__ static int64_t ColumnOf(int k) {
    return int64_t{blockIdx.y} * kSlice + int64_t{k} * kLanes + Lane();
  }

  __device__ void AddRow(const float* row, float weight) {
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      if (ColumnOf(k) < width()) state.values[k] += weight * row[ColumnOf(k)];
    }
  }

  const Work& work_;
  int64_t row_;
};

// A warp to a row.
__global__ void GatherEachRow(RowsView rows, int64_t count, float* out) {
  if (WarpInGrid() >= count) return;
  const float* __restrict from = rows.row(WarpInGrid());
  float* __restrict to = out + WarpInGrid() * rows.width;
#pragma unroll 4
  for (int64_t column = Lane(); column < rows.width; column += kLanes) to[column] = from[column];
}

}  // namespace

void SparseProduct(Gpu& gpu, const SparseMatrix& matrix, RowsView input, float* out) {
  Walk<ProductSums>(gpu, matrix, {input, out});
}

void GatherRows(Gpu& gpu, RowsView rows, int64_t count, float* out) {
  Launch(gpu, CeilDiv(count, kWarps), 1, GatherEachRow, rows, count, out);
}

}  // namespace mqgnn
