#pragma once

#include "common/base/portable.h"
#include "common/kernels/gpu.h"
#include "common/kernels/views.h"

namespace mqgnn {

// Between some columns of a weight and the rows of a table, which a sparse product can read.
struct ColumnMove {
  MatrixView<float> weight;  // From the column that counts as 0.
  const int64_t* columns;
  MatrixView<float> table;  // A row for each of those, from the place of the weight's first row.
  bool adds;                // The table to the weight. If not, the table is written.

  MQGNN_PORTABLE void operator()(int64_t row, int64_t output) const {
    float& own = weight.row(output)[columns[row]];
    float& moved = table.row(row)[output];
    adds ? own += moved : moved = own;
  }
  MQGNN_PORTABLE void operator()(int64_t at) const { (*this)(at % table.rows, at / table.rows); }
};

void Run(const ColumnMove& move);
void Run(Gpu& gpu, const ColumnMove& move);

}  // namespace mqgnn
