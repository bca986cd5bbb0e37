#include "trainer/model/runner/ops.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mm.h>
#include <torch/csrc/autograd/autograd.h>

#include "common/kernels/gpu_kernels.h"
#include "trainer/model/runner/autograd.h"

namespace mqgnn {
namespace {

at::Tensor Multiply(const Place& place, const SparseMatrix& matrix, const at::Tensor& input) {
  TORCH_CHECK(input.dim() == 2 && input.size(0) == matrix.columns, "aggregation over ",
              matrix.columns, " rows was given a tensor of shape ", input.sizes());
  const at::Tensor rows = input.contiguous();
  return AggregateFixed(place, matrix,
                        {.data = rows.const_data_ptr<float>(), .width = rows.size(1)});
}

struct AggregateFunction : torch::autograd::Function<AggregateFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const Place* place,
                            const Aggregation* aggregation) {
    SavePointer(context, "place", place);
    SavePointer(context, "transpose", &aggregation->backward);
    return Multiply(*place, aggregation->forward, input);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    return {Multiply(SavedPointer<Place>(context, "place"),
                     SavedPointer<SparseMatrix>(context, "transpose"), upstream[0]),
            at::Tensor(), at::Tensor()};
  }
};

HiddenLayer LayerOf(const HiddenStep& step, const at::Tensor& weight, const at::Tensor& bias) {
  TORCH_CHECK(
      weight.is_contiguous() && (!step.sums || (step.sums->is_contiguous() &&
                                                step.sums->numel() == step.rows * weight.size(1))),
      "a hidden layer needs contiguous weights, and sums of as many columns");
  return {.weight = {weight.const_data_ptr<float>(), weight.size(0), weight.size(1)},
          .bias = bias.const_data_ptr<float>(),
          .dropout = step.dropout,
          .precision = step.precision};
}

// sums x weight', with float32 results at either precision.
at::Tensor Product(const at::Tensor& sums, const at::Tensor& weight, Precision precision) {
  if (precision == Precision::kFloat32) return sums.mm(weight.t());
  const at::Tensor left = sums.to(at::kBFloat16);
  const at::Tensor right = weight.to(at::kBFloat16).t();
  // Only CUDA has a product whose result is wider than its factors.
  return sums.is_cuda() ? at::mm(left, right, at::kFloat)
                        : left.to(at::kFloat).mm(right.to(at::kFloat));
}

// On a GPU the dense products are cuBLAS's, which multiplies zeros faster than we could skip them.
struct GpuHiddenFunction : torch::autograd::Function<GpuHiddenFunction> {
  static at::Tensor forward(AutogradContext* context, const std::optional<at::Tensor>& given,
                            const at::Tensor& weight, const at::Tensor& bias, const Place* place,
                            const HiddenStep* step) {
    const HiddenLayer layer = LayerOf(*step, weight, bias);
    TorchGpu gpu(*place);
    at::Tensor sums;
    at::Tensor output;
    if (!given && step->fused) {
      sums = at::empty({step->rows, layer.inputs()}, place->floats);
      output = at::empty({step->rows, layer.outputs()}, place->floats);
      HiddenForward(gpu, layer, step->fixed, sums.data_ptr<float>(), output.data_ptr<float>());
    } else {
      sums = given ? *given : AggregateFixed(*place, *step->fixed.matrix, step->fixed.rows);
      output = Product(sums.view({-1, layer.inputs()}), weight, layer.precision);
      Activate(gpu, layer, step->rows, output.data_ptr<float>());
    }
    context->save_for_backward({sums, weight, output});
    SavePointer(context, "place", place);
    context->saved_data["scale"] = double{layer.dropout.scale()};
    context->saved_data["given"] = given && given->requires_grad();
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& sums = saved[0];
    const at::Tensor& weight = saved[1];
    const at::Tensor& output = saved[2];
    const auto& place = SavedPointer<Place>(context, "place");
    const at::Tensor above = upstream[0].contiguous();
    const at::Tensor passed = at::empty(output.sizes(), place.floats);
    TorchGpu gpu(place);
    ActivationGradient(gpu, {output.const_data_ptr<float>(), static_cast<size_t>(output.numel())},
                       above.const_data_ptr<float>(),
                       static_cast<float>(context->saved_data["scale"].toDouble()),
                       passed.data_ptr<float>());
    return {
        context->saved_data["given"].toBool() ? passed.mm(weight).view(sums.sizes()) : at::Tensor(),
        passed.t().mm(sums.view({-1, weight.size(1)})), passed.sum(0), at::Tensor(), at::Tensor()};
  }
};

}  // namespace

at::Tensor Place::View(const float* data, at::IntArrayRef shape) const {
  return at::from_blob(const_cast<float*>(data), shape, floats);
}

at::Tensor Place::View(std::span<const int64_t> values) const {
  return at::from_blob(const_cast<int64_t*>(values.data()), {std::ssize(values)},
                       floats.dtype(at::kLong));
}

at::Tensor Aggregate(const Place& place, const Aggregation& aggregation, const at::Tensor& input) {
  return AggregateFunction::apply(input, &place, &aggregation);
}

at::Tensor AggregateFixed(const Place& place, const SparseMatrix& matrix, RowsView input) {
  at::Tensor out = at::empty({matrix.rows(), input.width}, place.floats);
  AggregateInto(place, matrix, input, out.data_ptr<float>());
  return out;
}

void AggregateInto(const Place& place, const SparseMatrix& matrix, RowsView input, float* out) {
  TorchGpu gpu(place);
  gpu.get() != nullptr ? SparseProduct(gpu, matrix, input, out) : SparseProduct(matrix, input, out);
}

at::Tensor ApplyHidden(const Place& place, const HiddenStep& step, const at::Tensor& weight,
                       const at::Tensor& bias) {
  return GpuHiddenFunction::apply(step.sums, weight, bias, &place, &step);
}

std::vector<at::Tensor> Gradients(const at::Tensor& output, const std::vector<at::Tensor>& inputs,
                                  const at::Tensor& upstream) {
  return torch::autograd::grad({output}, inputs, {upstream}, std::nullopt, false, true);
}

}  // namespace mqgnn
