#include "trainer/ops/ops.h"

#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <bit>

namespace mqgnn {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

at::Tensor Multiply(const SparseMatrix& matrix, const at::Tensor& input) {
  TORCH_CHECK(input.dim() == 2 && input.size(0) == matrix.columns, "aggregation over ",
              matrix.columns, " rows was given a tensor of shape ", input.sizes());
  const at::Tensor rows = input.contiguous();
  return AggregateFixed(matrix, {.data = rows.const_data_ptr<float>(), .width = rows.size(1)});
}

MatrixView<float> ViewOf(const at::Tensor& matrix) {
  TORCH_CHECK(matrix.dim() == 2 && matrix.is_contiguous(), "expected a contiguous matrix");
  return {.data = matrix.data_ptr<float>(), .rows = matrix.size(0), .columns = matrix.size(1)};
}

struct AggregateFunction : torch::autograd::Function<AggregateFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const Aggregation* aggregation) {
    context->saved_data["transpose"] = std::bit_cast<int64_t>(&aggregation->backward);
    return Multiply(aggregation->forward, input);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const int64_t address = context->saved_data["transpose"].toInt();
    return {Multiply(*std::bit_cast<const SparseMatrix*>(address), upstream[0]), at::Tensor()};
  }
};

struct ActivateFunction : torch::autograd::Function<ActivateFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& values,
                            const at::Tensor& bias, const Dropout* dropout) {
    Activate(ViewOf(values), bias.const_data_ptr<float>(), *dropout);
    context->mark_dirty({values});
    context->save_for_backward({values});
    context->saved_data["scale"] = dropout->scale();
    return values;
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const at::Tensor output = context->get_saved_variables()[0];
    const at::Tensor above = upstream[0].contiguous();
    const at::Tensor gradient = at::empty(output.sizes(), at::kFloat);
    const at::Tensor bias_gradient = at::empty({output.size(1)}, at::kFloat);
    ActivateBackward(above.const_data_ptr<float>(), output.const_data_ptr<float>(),
                     static_cast<float>(context->saved_data["scale"].toDouble()), ViewOf(gradient),
                     bias_gradient.data_ptr<float>());
    return {gradient, bias_gradient, at::Tensor()};
  }
};

}  // namespace

at::Tensor Aggregate(const Aggregation& aggregation, const at::Tensor& input) {
  return AggregateFunction::apply(input, &aggregation);
}

at::Tensor AggregateFixed(const SparseMatrix& matrix, RowsView input) {
  at::Tensor out = at::empty({matrix.rows(), input.width}, at::kFloat);
  SparseProduct(matrix, input, out.data_ptr<float>());
  return out;
}

at::Tensor ActivateInPlace(const at::Tensor& values, const at::Tensor& bias,
                           const Dropout& dropout) {
  return ActivateFunction::apply(values, bias, &dropout);
}

std::vector<at::Tensor> Gradients(const at::Tensor& output, const std::vector<at::Tensor>& inputs) {
  return torch::autograd::grad({output}, inputs);
}

}  // namespace mqgnn
