#pragma once

#include <hwy/targets.h>

#include "common/kernels/chain.h"
#include "tests/support/test_graph.h"

namespace mqgnn {

using Dense = std::vector<std::vector<double>>;

inline Dense ToDense(const SparseMatrix& matrix) {
  Dense dense(matrix.rows(), std::vector<double>(matrix.columns));
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    for (int64_t e = matrix.offsets[row]; e < matrix.offsets[row + 1]; ++e) {
      dense[row].at(Index(matrix.entries[e].column)) += matrix.entries[e].weight;
    }
  }
  return dense;
}

inline std::vector<float> DenseProduct(const Dense& matrix, bool transposed,
                                       std::span<const float> input, size_t width) {
  std::vector<double> out((transposed ? matrix[0].size() : matrix.size()) * width);
  for (size_t i = 0; i < matrix.size(); ++i) {
    for (size_t j = 0; j < matrix[i].size(); ++j) {
      const auto [to, from] = transposed ? std::pair(j, i) : std::pair(i, j);
      for (size_t c = 0; c < width; ++c)
        out[to * width + c] += matrix[i][j] * input[from * width + c];
    }
  }
  return {out.begin(), out.end()};
}

// Rows of 0 to 6 entries, empty ones first and last, and a hub of 700.
inline SparseMatrix SkewedMatrix(int64_t rows, int64_t columns) {
  SparseMatrix matrix{.columns = columns, .offsets = Array<int64_t>(rows + 1, 0)};
  for (int64_t row = 0; row < rows; ++row) {
    matrix.offsets[row + 1] = matrix.offsets[row] + (row == 5          ? 700
                                                     : row + 1 == rows ? 0
                                                                       : row % 7);
  }
  matrix.entries = Array<SparseMatrix::Entry>(matrix.offsets[rows]);
  for (int64_t e = 0; e < matrix.entries.size(); ++e) {
    matrix.entries[e] = {static_cast<Row>(RandomKey{4}.Below(columns, e)), TestFeature(0, e)};
  }
  return matrix;
}

// Runs `test` once for each vector width that this processor has.
template <class Test>
void OnEveryInstructionSet(Test test) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

inline std::vector<Ordinal> Ordinals(int64_t count) {
  std::vector<Ordinal> ordinals(count);
  for (int64_t i = 0; i < count; ++i) ordinals[i] = Ordinal{i};
  return ordinals;
}

// What dropout multiplies each value by, read from a layer whose every sum is one.
inline std::vector<float> DropoutFactors(const Dropout& dropout, int64_t width) {
  const std::vector<float> ones(width, 1);
  std::vector<float> factors(dropout.ordinals.size() * width);
  RunChain({{{{0, std::ssize(dropout.ordinals)}, {0}}},
            {{width, Chain::Combine{.biases = {{ones.data()}}, .activation = dropout}}}},
           factors.data());
  return factors;
}

}  // namespace mqgnn
