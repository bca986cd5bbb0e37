#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/row_passes.h"

namespace mqgnn {
namespace {

// Neighbouring threads take neighbouring pieces of a row, and so read the same sources.
template <class Pass>
__global__ void RunPieces(Pass pass, const int64_t* offsets, const SparseMatrix::Entry* entries,
                          int64_t rows) {
  const int64_t row = ThreadInGrid() / pass.pieces();
  if (row >= rows) return;
  pass(row, ThreadInGrid() % pass.pieces(), {entries + offsets[row], entries + offsets[row + 1]});
}

template <size_t kIndex = 0>
void LaunchAlternative(Gpu& gpu, const SparseMatrix& matrix, const RowPass& pass) {
  if (const auto* one = std::get_if<kIndex>(&pass)) {
    LaunchEach(gpu, matrix.rows() * one->pieces(),
               RunPieces<std::variant_alternative_t<kIndex, RowPass>>, *one, matrix.offsets.data(),
               matrix.entries.data(), matrix.rows());
  }
  if constexpr (kIndex + 1 < std::variant_size_v<RowPass>)
    LaunchAlternative<kIndex + 1>(gpu, matrix, pass);
}

}  // namespace

void RunPass(Gpu& gpu, const SparseMatrix& matrix, const RowPass& pass) {
  LaunchAlternative(gpu, matrix, pass);
}

}  // namespace mqgnn
