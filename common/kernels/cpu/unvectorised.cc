// The CPU kernels of a core-only build, which has no Highway.

#include "common/kernels/binary.h"
#include "common/kernels/embedding/kernels.h"
#include "common/kernels/embedding/one_thread.h"
#include "common/kernels/plain.h"
#include "common/kernels/row_passes.h"
#include "common/kernels/softmax.h"

namespace mqgnn {

void SparseProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode,
                   int64_t terms) {
  PlainSparseProduct(matrix, input, out, mode, terms);
}

void RunChain(const Chain& chain, float* out, KeptSteps* /*kept*/) { PlainChain(chain, out); }

void RunChainBackward(const Chain& chain, const KeptSteps& /*kept*/, SummedRows upstream,
                      std::span<float* const> gradients) {
  PlainChainBackward(chain, upstream, gradients);
}

void RunPass(const SparseMatrix& matrix, const RowPass& pass) {
  std::visit(
      [&](const auto& one) { RunPassOn(matrix, one, {0, matrix.rows()}, {0, one.pieces()}); },
      pass);
}

void Run(const PackedProduct& product) {
  for (int64_t at = 0; at < product.input.rows * product.weight.rows; ++at) product(at);
}

void RunTeams(const TeamKernel& kernel, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::visit([=](const auto& one) { one(PlainTeam(), i); }, kernel);
}

Softmax::Softmax(std::span<const float> logits, float* powers)
    : best(std::ranges::max_element(logits) - logits.begin()) {
  for (const float logit : logits) {
    const float power = std::exp(logit - logits[best]);
    total += power;
    if (powers != nullptr) *powers++ = power;
  }
  log_total = logits[best] + std::log(total);
}

bool HasBfloat16Products() { return false; }

}  // namespace mqgnn
