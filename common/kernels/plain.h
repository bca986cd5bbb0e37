#pragma once

#include "common/kernels/chain.h"

// The kernels as plain loops that sum in doubles: what the fast ones are checked against.
namespace mqgnn {

void PlainSparseProduct(const SparseMatrix& matrix, RowsView input, float* out,
                        Output mode = Output::kOverwrite, int64_t terms = 1);

void PlainChain(const Chain& chain, float* out);
void PlainChainBackward(const Chain& chain, SummedRows upstream, std::span<float* const> gradients);

}  // namespace mqgnn
