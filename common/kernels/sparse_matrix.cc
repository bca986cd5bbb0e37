#include "common/kernels/sparse_matrix.h"

#include <numeric>

namespace mqgnn {

SparseMatrix Transpose(const SparseMatrix& matrix) {
  // Counted two places on, so that filling leaves each row's start where it belongs.
  SparseMatrix out{.columns = matrix.rows(),
                   .offsets = Array<int64_t>(matrix.columns + 2, 0),
                   .entries = Array<SparseMatrix::Entry>(matrix.entries.size())};
  for (const auto& entry : matrix.entries) ++out.offsets[Index(entry.column) + 2];
  std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    for (int64_t e = matrix.offsets[row]; e < matrix.offsets[row + 1]; ++e) {
      const auto [column, weight] = matrix.entries[e];
      out.entries[out.offsets[Index(column) + 1]++] = {static_cast<Row>(row), weight};
    }
  }
  out.offsets.Truncate(matrix.columns + 1);
  return out;
}

SparseMatrix Identity(int64_t rows) {
  SparseMatrix out{rows, Array<int64_t>(rows + 1), Array<SparseMatrix::Entry>(rows)};
  std::iota(out.offsets.begin(), out.offsets.end(), 0);
  for (int64_t row = 0; row < rows; ++row) out.entries[row] = {static_cast<Row>(row), 1};
  return out;
}

SparseMatrix Picking(std::span<const Row> rows, int64_t columns) {
  SparseMatrix matrix = Identity(std::ssize(rows));
  matrix.columns = columns;
  for (size_t i = 0; i < rows.size(); ++i) matrix.entries[i].column = rows[i];
  return matrix;
}

SparseMatrix SliceRows(const SparseMatrix& matrix, Range rows) {
  const int64_t first = matrix.offsets[rows.begin];
  SparseMatrix slice{
      .columns = matrix.columns,
      .offsets = Array<int64_t>::CopyOf(matrix.offsets.span().subspan(rows.begin, rows.size() + 1)),
      .entries = {matrix.entries.owner(), const_cast<SparseMatrix&>(matrix).entries.span().subspan(
                                              first, matrix.offsets[rows.end] - first)}};
  for (int64_t& offset : slice.offsets) offset -= first;
  return slice;
}

SparseMatrix SliceColumns(const SparseMatrix& matrix, Range columns) {
  const auto inside = [columns](const SparseMatrix::Entry& entry) {
    return Index(entry.column) >= columns.begin && Index(entry.column) < columns.end;
  };
  SparseMatrix out{
      .columns = columns.size(),
      .offsets = Array<int64_t>(matrix.rows() + 1, 0),
      .entries = Array<SparseMatrix::Entry>(std::ranges::count_if(matrix.entries, inside))};
  int64_t next = 0;
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    for (int64_t e = matrix.offsets[row]; e < matrix.offsets[row + 1]; ++e) {
      if (!inside(matrix.entries[e])) continue;
      const auto [column, weight] = matrix.entries[e];
      out.entries[next++] = {static_cast<Row>(Index(column) - columns.begin), weight};
    }
    out.offsets[row + 1] = next;
  }
  return out;
}

}  // namespace mqgnn
