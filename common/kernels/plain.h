#pragma once

#include "common/kernels/hidden_layer.h"
#include "common/kernels/matrix_product.h"

// The kernels as plain loops that sum in doubles: what the fast ones are checked against.
namespace mqgnn {

void PlainSparseProduct(const SparseMatrix& matrix, RowsView input, float* out,
                        Output mode = Output::kOverwrite);
void PlainProduct(const MatrixProduct& product);

HiddenActivations PlainHiddenForward(const HiddenLayer& layer, SummedRows input, int64_t rows);
void PlainHiddenBackward(const HiddenLayer& layer, MatrixView<const float> input,
                         const uint64_t* passes, SummedRows upstream,
                         const HiddenGradients& gradients);

}  // namespace mqgnn
