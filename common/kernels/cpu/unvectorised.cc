// The CPU kernels of a core-only build, which has no Highway.

#include "common/kernels/plain.h"

namespace mqgnn {

void SparseProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode) {
  PlainSparseProduct(matrix, input, out, mode);
}

HiddenActivations HiddenForward(const HiddenLayer& layer, SummedRows input, int64_t rows) {
  return PlainHiddenForward(layer, input, rows);
}

void HiddenBackward(const HiddenLayer& layer, MatrixView<const float> input, const uint64_t* passes,
                    SummedRows upstream, const HiddenGradients& gradients) {
  PlainHiddenBackward(layer, input, passes, upstream, gradients);
}

bool HasBfloat16Products() { return false; }

}  // namespace mqgnn
