#include <algorithm>
#include <ranges>

#include "common/base/parallel.h"
#include "common/kernels/sparse_matrix.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/sparse_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/targets.h>

#include "common/kernels/cpu/row_sums_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {

void SumRows(const SparseMatrix& matrix, RowsView input, Range rows, Output mode, float* out) {
  RowRequests requests(matrix, input, rows);
  for (int64_t row = rows.begin; row < rows.end; ++row)
    SumRow(matrix, input, row, mode == Output::kAdd, out + row * input.width, &requests);
}

}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(SumRows);

const char* VectorInstructions() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets()[0]); }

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
