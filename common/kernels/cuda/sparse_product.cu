// A warp sums one slice of one row of a sparse product, with adjacent lanes on adjacent columns.
//
// To balance skewed degrees, the matrix's entries are cut into windows. A row's own warp takes its
// entries up to the first boundary that is a window or more past its start. Each later window of a
// hub is summed beforehand by a warp of its own, and the row's warp adds those sums in order.

#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

constexpr int kPerLane = 4;
constexpr int kSlice = kPerLane * kLanes;  // Columns.
constexpr int64_t kWindow = 128;           // Entries.

struct RowSums {
  const int64_t* offsets;
  const SparseMatrix::Entry* entries;
  int64_t rows;
  RowsView input;
  float* windows;  // A row for each window, written only where it is a hub's.
};

// One warp's shared memory.
struct Terms {
  const float* rows[kLanes];
  float weights[kLanes];
};

// One lane's columns of the slice that starts at column `first`.
class LaneSums {
 public:
  __device__ LaneSums(const RowSums& product, int64_t first)
      : product_(product), column_(first + Lane()) {}

  // For a whole warp. Its lanes look up a row each, and then all of them read each row.
  __device__ void AddEntries(int64_t begin, int64_t end, Terms& terms) {
    for (; begin < end; begin += kLanes) {
      const int count = end - begin < kLanes ? static_cast<int>(end - begin) : kLanes;
      if (Lane() < count) {
        const SparseMatrix::Entry entry = product_.entries[begin + Lane()];
        terms.rows[Lane()] = product_.input.row(Index(entry.column));
        terms.weights[Lane()] = entry.weight;
      }
      __syncwarp();
#pragma unroll 4
      for (int i = 0; i < count; ++i) Add(terms.rows[i], terms.weights[i]);
      __syncwarp();
    }
  }

  // For a whole warp.
  __device__ void AddRow(int64_t row, Terms& terms) {
    const int64_t begin = product_.offsets[row];
    const int64_t end = product_.offsets[row + 1];
    int64_t window = CeilDiv(begin, kWindow) + 1;
    AddEntries(begin, end < window * kWindow ? end : window * kWindow, terms);
    for (; window * kWindow < end; ++window) Add(product_.windows + window * width(), 1);
  }

  __device__ void Store(float* matrix, int64_t row) const {
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      if (ColumnOf(k) < width()) matrix[row * width() + ColumnOf(k)] = values_[k];
    }
  }

 private:
  __device__ int64_t width() const { return product_.input.width; }
  __device__ int64_t ColumnOf(int k) const { return column_ + int64_t{k} * kLanes; }

  __device__ void Add(const float* row, float weight) {
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      if (ColumnOf(k) < width()) values_[k] += weight * row[ColumnOf(k)];
    }
  }

  const RowSums& product_;
  int64_t column_;
  float values_[kPerLane] = {};
};

__global__ void SumWindows(RowSums product) {
  __shared__ Terms terms[kWarps];
  const int64_t begin = WarpInGrid() * kWindow;
  if (begin >= product.offsets[product.rows]) return;
  const int64_t row = RowOf(product.offsets, product.rows, begin);
  if (begin - product.offsets[row] < kWindow) return;
  const int64_t end = product.offsets[row + 1];
  LaneSums sums(product, int64_t{blockIdx.y} * kSlice);
  sums.AddEntries(begin, end < begin + kWindow ? end : begin + kWindow, terms[Warp()]);
  sums.Store(product.windows, WarpInGrid());
}

__global__ void SumRows(RowSums product, float* out) {
  __shared__ Terms terms[kWarps];
  if (WarpInGrid() >= product.rows) return;
  LaneSums sums(product, int64_t{blockIdx.y} * kSlice);
  sums.AddRow(WarpInGrid(), terms[Warp()]);
  sums.Store(out, WarpInGrid());
}

}  // namespace

void SparseProduct(Gpu& gpu, const SparseMatrix& matrix, RowsView input, float* out) {
  const int64_t windows = CeilDiv(matrix.entries.size(), kWindow);
  const RowSums product{.offsets = matrix.offsets.data(),
                        .entries = matrix.entries.data(),
                        .rows = matrix.rows(),
                        .input = input,
                        .windows = gpu.Take<float>(windows * input.width).data()};
  Launch(gpu, CeilDiv(windows, kWarps), CeilDiv(input.width, kSlice), SumWindows, product);
  Launch(gpu, CeilDiv(matrix.rows(), kWarps), CeilDiv(input.width, kSlice), SumRows, product, out);
}

}  // namespace mqgnn
