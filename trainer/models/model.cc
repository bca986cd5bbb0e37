#include "trainer/models/model.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <c10/core/GradMode.h>

#include "trainer/ops/ops.h"
#include "trainer/ops/torch_stream.h"

namespace mqgnn {
namespace {

Array<float> ToArray(const at::Tensor& tensor) {
  return {std::make_shared<at::Tensor>(tensor),
          {tensor.data_ptr<float>(), static_cast<size_t>(tensor.numel())}};
}

// The last layer, which is a plain product: it is narrow, and has few rows.
at::Tensor Linear(const at::Tensor& sums, const at::Tensor& weight, const at::Tensor& bias) {
  return sums.view({-1, weight.size(1)}).mm(weight.t()).add(bias);
}

// The same from rows that are still to be aggregated, by a plan that multiplies first.
at::Tensor LinearThenAggregate(const Place& place, const Aggregation& aggregation,
                               const at::Tensor& rows, const at::Tensor& weight,
                               const at::Tensor& bias) {
  const int64_t outputs = weight.size(0);
  const int64_t inputs = rows.size(1);
  const at::Tensor by_term =
      weight.view({outputs, -1, inputs}).transpose(0, 1).reshape({-1, inputs});
  return Aggregate(place, aggregation, rows.mm(by_term.t()).view({-1, outputs})).add(bias);
}

// `parameters` are each layer's weight and bias.
at::Tensor Logits(const Place& place, const Batch& batch, const std::vector<at::Tensor>& parameters,
                  RowsView features, const TrainingMode& mode) {
  const std::vector<Aggregation>& plans = batch.aggregations;
  const size_t last = plans.size() - 1;
  std::optional<at::Tensor> rows;
  for (size_t layer = 0; layer < last; ++layer) {
    const Aggregation& next = plans[layer + 1];
    rows = ApplyHidden(place,
                       {.sums = rows,
                        .fixed = {&plans[0].forward, features},
                        .rows = batch.blocks[layer].num_destinations(),
                        .dropout = {.rate = mode.dropout,
                                    .key = batch.dropout_key.With(layer),
                                    .ordinals = batch.blocks[layer].ordinals},
                        .precision = mode.precision,
                        .fused = mode.fused,
                        .next = next.order == Order::kAggregateFirst ? &next : nullptr},
                       parameters[2 * layer], parameters[2 * layer + 1]);
  }
  if (!rows) rows = AggregateFixed(place, plans[0].forward, features);
  const at::Tensor& weight = parameters[2 * last];
  return plans[last].order == Order::kAggregateFirst
             ? Linear(*rows, weight, parameters.back())
             : LinearThenAggregate(place, plans[last], *rows, weight, parameters.back());
}

// It reads no value back, so on a GPU it only queues work.
void Differentiate(const Place& place, const ModelSpec& spec, const std::vector<Parameter>& layout,
                   const Batch& batch, const TrainingMode& mode, const float* weights,
                   StepOutput output) {
  const c10::AutoGradMode recording(true);
  std::vector<at::Tensor> parameters;
  parameters.reserve(layout.size());
  for (const Parameter& parameter : layout) {
    parameters.push_back(
        place.View(weights + parameter.values.begin, parameter.shape).requires_grad_());
  }
  const RowsView features{.addresses = batch.features.addresses.data(), .width = spec.features};
  const at::Tensor logits = Logits(place, batch, parameters, features, mode);
  const at::Tensor loss =
      at::cross_entropy_loss(logits, place.View(batch.labels), {}, at::Reduction::Sum)
          .div(batch.global_seeds);

  const std::vector<at::Tensor> gradients = Gradients(loss, parameters);
  const c10::NoGradGuard copying;
  for (size_t i = 0; i < gradients.size(); ++i) {
    place.View(output.gradient.data() + layout[i].values.begin, layout[i].shape)
        .copy_(gradients[i]);
  }
  place.View(output.loss, {}).copy_(loss);
}

}  // namespace

void Model::LossAndGradient(Stream& stream, const std::shared_ptr<const Batch>& batch,
                            const TrainingMode& mode, std::span<const float> weights,
                            StepOutput output) const {
  if (batch->labels.empty()) {
    stream.Zero(output.gradient);
    stream.Zero({output.loss, 1});
  } else if (stream.on_gpu()) {
    QueueTorchWork(stream, [=, this, &stream](int cuda_index) {
      Place place{.gpu = &stream};
      if (cuda_index >= 0)
        place.floats = place.floats.device(at::kCUDA, static_cast<at::DeviceIndex>(cuda_index));
      Differentiate(place, spec_, parameters_, *batch, mode, weights.data(), output);
    });
  } else {
    Differentiate({}, spec_, parameters_, *batch, mode, weights.data(), output);
  }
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
  const Place host;
  const at::Tensor sums = input.matrix != nullptr ? AggregateFixed(host, *input.matrix, input.rows)
                                                  : host.View(input.rows.data, {rows, inputs});
  return ToArray(Linear(sums, host.View(weight, {outputs, inputs}), host.View(bias, {outputs})));
}

}  // namespace mqgnn
