#include "common/kernels/row_passes.h"

#include "common/base/chunks.h"
#include "common/base/parallel.h"

// Highway compiles this file once per instruction set, and the compiler vectorises what is inlined.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/row_passes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {

template <size_t kIndex = 0>
HWY_FLATTEN void RunAlternative(const SparseMatrix& matrix, const RowPass& pass, Range rows,
                                Range pieces) {
  if (const auto* one = std::get_if<kIndex>(&pass)) RunPassOn(matrix, *one, rows, pieces);
  if constexpr (kIndex + 1 < std::variant_size_v<RowPass>)
    RunAlternative<kIndex + 1>(matrix, pass, rows, pieces);
}

void RunRows(const SparseMatrix& matrix, const RowPass& pass, Range rows, Range pieces) {
  RunAlternative(matrix, pass, rows, pieces);
}

}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(RunRows);

// A task has so many edges, or else one piece of a hub that has more.
void RunPass(const SparseMatrix& matrix, const RowPass& pass) {
  constexpr int64_t kWorkAtOnce = 4096;
  const int64_t pieces = std::visit([](const auto& one) { return one.pieces(); }, pass);
  const auto work = [&](Range rows) {
    return rows.size() + matrix.offsets[rows.end] - matrix.offsets[rows.begin];
  };
  std::vector<std::pair<Range, Range>> tasks;
  for (Range rows; rows.end < matrix.rows(); rows.begin = rows.end) {
    ++rows.end;
    while (rows.end < matrix.rows() && work({rows.begin, rows.end + 1}) <= kWorkAtOnce) ++rows.end;
    for (const Range some : Chunks(pieces, work(rows) > kWorkAtOnce ? 1 : pieces))
      tasks.emplace_back(rows, some);
  }
  ParallelFor(std::ssize(tasks), 1, [&](Range one) {
    HWY_DYNAMIC_DISPATCH(RunRows)(matrix, pass, tasks[one.begin].first, tasks[one.begin].second);
  });
}

}  // namespace mqgnn
#endif
