#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "common/device/device.h"
#include "common/kernels/aggregation.h"
#include "common/kernels/attention.h"
#include "common/kernels/hidden_layer.h"

// Our kernels as differentiable operations on float32 matrices.
namespace mqgnn {

// Where operations run: on the host, or inside QueueTorchWork on a GPU's stream, which then has all
// their arrays. It must outlive the backward pass.
struct Place {
  Stream* gpu = nullptr;
  at::TensorOptions floats = at::kFloat;

  // A tensor over memory that someone else owns.
  at::Tensor View(const float* data, at::IntArrayRef shape) const;
  at::Tensor View(std::span<const int64_t> values) const;
};

// aggregation.forward x input. The aggregation must outlive the backward pass.
at::Tensor Aggregate(const Place& place, const Aggregation& aggregation, const at::Tensor& input);

// matrix x input, for rows that get no gradient.
at::Tensor AggregateFixed(const Place& place, const SparseMatrix& matrix, RowsView input);
void AggregateInto(const Place& place, const SparseMatrix& matrix, RowsView input, float* out);

// One hidden layer on a GPU. Its input is `sums`, or without them `fixed`, which gets no gradient.
// What the pointers and `dropout` refer to must outlive the backward pass.
struct HiddenStep {
  std::optional<at::Tensor> sums;
  SummedRows fixed;
  int64_t rows = 0;
  Dropout dropout;
  Precision precision = Precision::kFloat32;
  bool fused = false;  // Whether a GPU aggregates and multiplies `fixed` in one kernel.
};
at::Tensor ApplyHidden(const Place& place, const HiddenStep& step, const at::Tensor& weight,
                       const at::Tensor& bias);

// Of `attention`, only the scoring and the sizes are read. Only kDynamic has a `vector`.
struct AttentionInputs {
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
  std::optional<at::Tensor> vector;
};
at::Tensor Attend(const Place& place, const Aggregation& edges, const Attention& attention,
                  const AttentionInputs& inputs);

at::Tensor TakeMaximum(const Place& place, const Aggregation& edges, const at::Tensor& values);

// ReLU, and then dropout.
at::Tensor Activate(const Place& place, const at::Tensor& rows, const Dropout& dropout);

// The product of binarised rows and a binarised weight, with Bi-GCN's gradients. The rows are
// `floats`, which `dropout` masks; or without them `packed`, which get no gradient.
struct BinaryInput {
  std::optional<at::Tensor> floats;
  Dropout dropout;
  RowsView packed;
  int64_t rows = 0;
};
at::Tensor BinaryProduct(const Place& place, const BinaryInput& input, const at::Tensor& weight);

// The gradient with respect to each input; undefined where it has no effect. `upstream` is that of
// the output, unless it is a scalar. Here so that only these files include autograd.
std::vector<at::Tensor> Gradients(const at::Tensor& output, const std::vector<at::Tensor>& inputs,
                                  const at::Tensor& upstream = {});

}  // namespace mqgnn
