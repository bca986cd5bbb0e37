#include "common/kernels/row_passes.h"

#include "common/base/parallel.h"

// Highway compiles this file once per instruction set, and the compiler vectorises what is inlined.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/row_passes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {

template <size_t kIndex = 0>
HWY_FLATTEN void RunAlternative(const SparseMatrix& matrix, const RowPass& pass, Range rows) {
  if (const auto* one = std::get_if<kIndex>(&pass)) RunPassOn(matrix, *one, rows);
  if constexpr (kIndex + 1 < std::variant_size_v<RowPass>)
    RunAlternative<kIndex + 1>(matrix, pass, rows);
}

void RunRows(const SparseMatrix& matrix, const RowPass& pass, Range rows) {
  RunAlternative(matrix, pass, rows);
}

}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(RunRows);

constexpr int64_t kRowsAtOnce = 128;

void RunPass(const SparseMatrix& matrix, const RowPass& pass) {
  ParallelFor(matrix.rows(), kRowsAtOnce, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(RunRows)(matrix, pass, rows);
  });
}

}  // namespace mqgnn
#endif
