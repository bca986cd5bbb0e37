#include "trainer/ops/ops.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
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

struct HiddenFunction : torch::autograd::Function<HiddenFunction> {
  struct Saved : torch::CustomClassHolder {
    HiddenStep step;
    HiddenLayer layer;
    HiddenActivations activations;
  };

  static at::Tensor forward(AutogradContext* context, const std::optional<at::Tensor>& sums,
                            const at::Tensor& weight, const at::Tensor& bias,
                            const HiddenStep* step) {
    const int64_t inputs = weight.size(1);
    const int64_t outputs = weight.size(0);
    TORCH_CHECK(weight.is_contiguous() &&
                    (!sums || (sums->is_contiguous() && sums->numel() == step->rows * inputs)),
                "a hidden layer needs contiguous weights, and sums of as many columns");
    auto saved = c10::make_intrusive<Saved>();
    saved->step = *step;
    saved->layer = {.weight = {weight.const_data_ptr<float>(), outputs, inputs},
                    .bias = bias.const_data_ptr<float>(),
                    .dropout = step->dropout,
                    .precision = step->precision};
    const SummedRows input =
        sums ? SummedRows{.rows = {.data = sums->const_data_ptr<float>(), .width = inputs}}
             : step->fixed;
    saved->activations = HiddenForward(saved->layer, input, step->rows);
    Array<float> output = std::move(saved->activations.output);
    context->save_for_backward({weight});
    context->saved_data["saved"] = c10::IValue::make_capsule(std::move(saved));
    if (step->next != nullptr) {
      return AggregateFixed(step->next->forward, {.data = output.data(), .width = outputs});
    }
    return at::from_blob(
        output.data(), {step->rows, outputs}, [owner = output.owner()](void*) {}, at::kFloat);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const auto capsule = context->saved_data["saved"].toCapsule();
    const auto& saved = static_cast<const Saved&>(*capsule);
    const HiddenStep& step = saved.step;
    const HiddenLayer& layer = saved.layer;
    const HiddenActivations& activations = saved.activations;
    const at::Tensor above = upstream[0].contiguous();
    const at::Tensor input = step.sums ? at::empty(step.sums->sizes(), at::kFloat) : at::Tensor();
    const at::Tensor weight = at::empty({layer.outputs(), layer.inputs()}, at::kFloat);
    const at::Tensor bias = at::empty({layer.outputs()}, at::kFloat);
    const float* sums = step.sums ? step.sums->const_data_ptr<float>() : activations.input.data();
    HiddenBackward(layer, {sums, step.rows, layer.inputs()}, activations.passes.data(),
                   {.matrix = step.next != nullptr ? &step.next->backward : nullptr,
                    .rows = {.data = above.const_data_ptr<float>(), .width = layer.outputs()}},
                   {.weight = weight.data_ptr<float>(),
                    .bias = bias.data_ptr<float>(),
                    .input = step.sums ? input.data_ptr<float>() : nullptr});
    return {input, weight, bias, at::Tensor()};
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

at::Tensor ApplyHidden(const HiddenStep& step, const at::Tensor& weight, const at::Tensor& bias) {
  return HiddenFunction::apply(step.sums, weight, bias, &step);
}

std::vector<at::Tensor> Gradients(const at::Tensor& output, const std::vector<at::Tensor>& inputs) {
  return torch::autograd::grad({output}, inputs);
}

}  // namespace mqgnn
