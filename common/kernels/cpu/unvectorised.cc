// The CPU kernels of a core-only build, which has no Highway.

#include "common/kernels/binary.h"
#include "common/kernels/embedding/kernels.h"
#include "common/kernels/embedding/one_thread.h"
#include "common/kernels/plain.h"
#include "common/kernels/row_passes.h"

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

void Run(const MatrixProduct& product) { PlainProduct(product); }

void RunPass(const SparseMatrix& matrix, const RowPass& pass) {
  std::visit([&](const auto& one) { RunPassOn(matrix, one, {0, matrix.rows()}); }, pass);
}

void Run(const Activating& work) {
  for (int64_t row = 0; row < work.input.rows; ++row) work(row);
}

void Run(const PassedGradient& work, int64_t values) {
  for (int64_t i = 0; i < values; ++i) work(i);
}

void Run(const PackedProduct& product) {
  for (int64_t at = 0; at < product.input.rows * product.weight.rows; ++at) product(at);
}

void RunTeams(const TeamKernel& kernel, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::visit([=](const auto& one) { one(PlainTeam(), i); }, kernel);
}

bool HasBfloat16Products() { return false; }

}  // namespace mqgnn
