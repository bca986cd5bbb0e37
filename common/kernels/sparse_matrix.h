#pragma once

#include "common/base/array.h"
#include "common/base/ids.h"
#include "common/kernels/views.h"

namespace mqgnn {

// Compressed sparse rows. A row may name a column more than once.
struct SparseMatrix {
  struct Entry {
    Row column;
    float weight;
  };

  int64_t columns = 0;
  Array<int64_t> offsets;
  Array<Entry> entries;

  int64_t rows() const { return offsets.size() - 1; }
  int64_t bytes() const { return offsets.bytes() + entries.bytes(); }
};

// Each ForEachArray passes the arrays that a device reads of something to `visit`.
template <class Visit>
void ForEachArray(SparseMatrix& matrix, Visit visit) {
  visit(matrix.offsets);
  visit(matrix.entries);
}

SparseMatrix Transpose(const SparseMatrix& matrix);

SparseMatrix Identity(int64_t rows);
SparseMatrix Picking(std::span<const Row> rows, int64_t columns);  // Those, in turn.

// Some rows of a matrix, whose entries it shares.
SparseMatrix SliceRows(const SparseMatrix& matrix, Range rows);

// The entries within `columns`, renumbered from 0.
SparseMatrix SliceColumns(const SparseMatrix& matrix, Range columns);

// The product `matrix` x `rows`, which a kernel works out tile by tile as it needs it. Without a
// matrix it stands for `rows` themselves.
struct SummedRows {
  const SparseMatrix* matrix = nullptr;
  RowsView rows;
  // Whether each float of `rows` holds two neighbouring values as bfloat16. Only chains take such
  // rows, and only with a matrix.
  bool paired = false;

  int64_t width() const { return paired ? 2 * rows.width : rows.width; }
};

enum class Output : uint8_t { kOverwrite, kAdd };

// out = matrix x input, or out += it; threaded and vectorised. Each output row is summed by one
// thread in the order of its entries, so the result does not depend on the number of threads.
// `out` holds matrix.rows() x input.width values.
//
// With several `terms`, an input row has that many pieces, of which row r of the matrix takes piece
// r % terms. Each run of `terms` rows is then summed into one, of a piece's width.
void SparseProduct(const SparseMatrix& matrix, RowsView input, float* out,
                   Output mode = Output::kOverwrite, int64_t terms = 1);

// Those that the kernels use on this processor, such as "AVX2".
const char* VectorInstructions();

}  // namespace mqgnn
