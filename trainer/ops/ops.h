#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "common/kernels/activation.h"
#include "common/kernels/aggregation.h"

// Our kernels as differentiable operations on float32 matrices.
namespace mqgnn {

// aggregation.forward x input. The aggregation must outlive the backward pass.
at::Tensor Aggregate(const Aggregation& aggregation, const at::Tensor& input);

// matrix x input, for rows that get no gradient.
at::Tensor AggregateFixed(const SparseMatrix& matrix, RowsView input);

// dropout(relu(values + bias)), written over `values`, which must be contiguous.
at::Tensor ActivateInPlace(const at::Tensor& values, const at::Tensor& bias,
                           const Dropout& dropout);

// The gradient of a scalar with respect to each input. Here so that only one file includes
// autograd.
std::vector<at::Tensor> Gradients(const at::Tensor& output, const std::vector<at::Tensor>& inputs);

}  // namespace mqgnn
