#include "trainer/models/model.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>

#include "trainer/ops/ops.h"

namespace mqgnn {
namespace {

at::Tensor View(const float* data, at::IntArrayRef shape) {
  return at::from_blob(const_cast<float*>(data), shape, at::kFloat);
}

Array<float> ToArray(const at::Tensor& tensor) {
  return {std::make_shared<at::Tensor>(tensor),
          {tensor.data_ptr<float>(), static_cast<size_t>(tensor.numel())}};
}

// The last layer, which is a plain product: it is narrow, and has few rows.
at::Tensor Linear(const at::Tensor& sums, const at::Tensor& weight, const at::Tensor& bias) {
  return sums.view({-1, weight.size(1)}).mm(weight.t()).add(bias);
}

// The same from rows that are still to be aggregated, by a plan that multiplies first.
at::Tensor LinearThenAggregate(const Aggregation& aggregation, const at::Tensor& rows,
                               const at::Tensor& weight, const at::Tensor& bias) {
  const int64_t outputs = weight.size(0);
  const int64_t inputs = rows.size(1);
  const at::Tensor by_term =
      weight.view({outputs, -1, inputs}).transpose(0, 1).reshape({-1, inputs});
  return Aggregate(aggregation, rows.mm(by_term.t()).view({-1, outputs})).add(bias);
}

// `parameters` are each layer's weight and bias.
at::Tensor Logits(const Batch& batch, const std::vector<at::Tensor>& parameters, RowsView features,
                  const TrainingMode& mode) {
  const std::vector<Aggregation>& plans = batch.aggregations;
  const size_t last = plans.size() - 1;
  std::optional<at::Tensor> rows;
  for (size_t layer = 0; layer < last; ++layer) {
    const Aggregation& next = plans[layer + 1];
    rows = ApplyHidden({.sums = rows,
                        .fixed = {&plans[0].forward, features},
                        .rows = batch.blocks[layer].num_destinations(),
                        .dropout = {.rate = mode.dropout,
                                    .key = batch.dropout_key.With(layer),
                                    .ordinals = batch.blocks[layer].ordinals},
                        .precision = mode.precision,
                        .next = next.order == Order::kAggregateFirst ? &next : nullptr},
                       parameters[2 * layer], parameters[2 * layer + 1]);
  }
  if (!rows) rows = AggregateFixed(plans[0].forward, features);
  const at::Tensor& weight = parameters[2 * last];
  return plans[last].order == Order::kAggregateFirst
             ? Linear(*rows, weight, parameters.back())
             : LinearThenAggregate(plans[last], *rows, weight, parameters.back());
}

}  // namespace

float Model::LossAndGradient(const Batch& batch, const TrainingMode& mode,
                             std::span<const float> weights, std::span<float> gradient) const {
  if (batch.labels.empty()) {
    std::ranges::fill(gradient, 0.0F);
    return 0;
  }
  const c10::AutoGradMode recording(true);
  std::vector<at::Tensor> parameters;
  parameters.reserve(parameters_.size());
  for (const Parameter& parameter : parameters_) {
    parameters.push_back(View(&weights[parameter.values.begin], parameter.shape).requires_grad_());
  }
  const RowsView features{.addresses = batch.features.addresses.data(), .width = spec_.features};
  const at::Tensor logits = Logits(batch, parameters, features, mode);
  const at::Tensor labels =
      at::from_blob(const_cast<int64_t*>(batch.labels.data()), {batch.labels.size()}, at::kLong);
  const at::Tensor loss =
      at::cross_entropy_loss(logits, labels, {}, at::Reduction::Sum).div(batch.global_seeds);

  const std::vector<at::Tensor> gradients = Gradients(loss, parameters);
  const c10::NoGradGuard copying;
  for (size_t i = 0; i < gradients.size(); ++i) {
    View(&gradient[parameters_[i].values.begin], parameters_[i].shape).copy_(gradients[i]);
  }
  return loss.item<float>();
}

Array<float> Model::ApplyLayer(int layer, SummedRows input, int64_t rows,
                               std::span<const float> weights) const {
  const int64_t inputs = shapes_[layer].aggregated_width();
  const int64_t outputs = shapes_[layer].output_width;
  const float* weight = &weights[parameters_[2L * layer].values.begin];
  const float* bias = &weights[parameters_[2L * layer + 1].values.begin];
  if (layer + 1 < spec_.layers) {
    return HiddenForward({.weight = {weight, outputs, inputs}, .bias = bias}, input, rows).output;
  }
  const at::Tensor sums = input.matrix != nullptr ? AggregateFixed(*input.matrix, input.rows)
                                                  : View(input.rows.data, {rows, inputs});
  return ToArray(Linear(sums, View(weight, {outputs, inputs}), View(bias, {outputs})));
}

}  // namespace mqgnn
