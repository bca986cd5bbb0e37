#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "common/kernels/aggregation.h"
#include "common/kernels/hidden_layer.h"

// Our kernels as differentiable operations on float32 matrices.
namespace mqgnn {

// aggregation.forward x input. The aggregation must outlive the backward pass.
at::Tensor Aggregate(const Aggregation& aggregation, const at::Tensor& input);

// matrix x input, for rows that get no gradient.
at::Tensor AggregateFixed(const SparseMatrix& matrix, RowsView input);

// One hidden layer. Its input is `sums`, or without them `fixed`, which gets no gradient. What the
// pointers and `dropout` refer to must outlive the backward pass.
struct HiddenStep {
  std::optional<at::Tensor> sums;
  SummedRows fixed;
  int64_t rows = 0;
  Dropout dropout;
  Precision precision = Precision::kFloat32;
  // Applied to the output, if given. The output's own gradient is then never stored.
  const Aggregation* next = nullptr;
};
at::Tensor ApplyHidden(const HiddenStep& step, const at::Tensor& weight, const at::Tensor& bias);

// The gradient of a scalar with respect to each input. Here so that only one file includes
// autograd.
std::vector<at::Tensor> Gradients(const at::Tensor& output, const std::vector<at::Tensor>& inputs);

}  // namespace mqgnn
