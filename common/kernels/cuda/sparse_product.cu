#include "common/kernels/cuda/row_sums.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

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

RowSums PrepareRowSums(Gpu& gpu, const SparseMatrix& matrix, RowsView input) {
  const int64_t windows = CeilDiv(matrix.entries.size(), kWindow);
  const RowSums product{.offsets = matrix.offsets.data(),
                        .entries = matrix.entries.data(),
                        .rows = matrix.rows(),
                        .input = input,
                        .windows = gpu.Take<float>(windows * input.width).data()};
  Launch(gpu, CeilDiv(windows, kWarps), CeilDiv(input.width, kSlice), SumWindows, product);
  return product;
}

void SparseProduct(Gpu& gpu, const SparseMatrix& matrix, RowsView input, float* out) {
  Launch(gpu, CeilDiv(matrix.rows(), kWarps), CeilDiv(input.width, kSlice), SumRows,
         PrepareRowSums(gpu, matrix, input), out);
}

}  // namespace mqgnn
