#include "common/kernels/attention.h"

#include "common/kernels/row_passes.h"

namespace mqgnn {
namespace {

void Run(Gpu* gpu, const SparseMatrix& matrix, const RowPass& pass) {
  gpu != nullptr ? RunPass(*gpu, matrix, pass) : RunPass(matrix, pass);
}

}  // namespace

void Attend(Gpu* gpu, const SparseMatrix& edges, const Attention& attention) {
  Run(gpu, edges, AttendRows{{attention}});
}

void AttendMore(const SparseMatrix& edges, const Attention& attention) {
  RunPass(edges, AttendRows{{attention}, true});
}

void AttendBackward(Gpu* gpu, const SparseMatrix& edges, const SparseMatrix& transpose,
                    const Attention& attention, const AttentionGradients& gradients) {
  Run(gpu, edges, QueryGradients{{attention}, gradients});
  Run(gpu, transpose, SourceGradients{{attention}, gradients});
}

void TakeMaximum(Gpu* gpu, const SparseMatrix& edges, const Maximum& maximum) {
  Run(gpu, edges, MaximumRows{{maximum}});
}

void TakeMaximumMore(const SparseMatrix& edges, const Maximum& maximum) {
  RunPass(edges, MaximumRows{{maximum}, true});
}

void MaximumBackward(Gpu* gpu, const SparseMatrix& transpose, const Maximum& maximum,
                     const float* upstream, float* gradient) {
  Run(gpu, transpose, MaximumGradients{{maximum}, upstream, gradient});
}

}  // namespace mqgnn
