#include "trainer/models/model.h"

#include <c10/core/GradMode.h>

#include "trainer/models/forward.h"

namespace mqgnn {
namespace {

Array<float> ToArray(const at::Tensor& given) {
  const at::Tensor tensor = given.contiguous();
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

Dropout DropoutAfter(size_t layer, const Batch& batch, const TrainingMode& mode) {
  return {mode.dropout, batch.dropout_key.With(layer), batch.blocks[layer].ordinals};
}

// `parameters` start with each layer's weight and bias.
at::Tensor FusedLayers(const Place& place, const Batch& batch,
                       const std::vector<at::Tensor>& parameters, RowsView features,
                       const TrainingMode& mode) {
  const std::vector<Aggregation>& plans = batch.aggregations;
  const size_t last = plans.size() - 1;
  std::optional<at::Tensor> rows;
  for (size_t layer = 0; layer < last; ++layer) {
    const Aggregation& next = plans[layer + 1];
    rows = ApplyHidden(place,
                       {.sums = rows,
                        .fixed = {&plans[0].forward, features},
                        .rows = batch.blocks[layer].num_destinations(),
                        .dropout = DropoutAfter(layer, batch, mode),
                        .precision = mode.precision,
                        .fused = mode.fused,
                        .next = next.order == Order::kAggregateFirst ? &next : nullptr},
                       parameters[2 * layer], parameters[2 * layer + 1]);
  }
  if (!rows) rows = AggregateFixed(place, plans[0].forward, features);
  const at::Tensor& weight = parameters[2 * last];
  const at::Tensor& bias = parameters[2 * last + 1];
  return plans[last].order == Order::kAggregateFirst
             ? Linear(*rows, weight, bias)
             : LinearThenAggregate(place, plans[last], *rows, weight, bias);
}

// The last layer's rows.
at::Tensor Layers(const Place& place, const Model& model, const Batch& batch,
                  const Weights& weights, const TrainingMode& mode) {
  const ModelSpec& spec = model.spec();
  const RowsView features{.addresses = batch.features.addresses.data(), .width = spec.features};
  if (model.shapes()[0].fused()) return FusedLayers(place, batch, weights, features, mode);
  BinaryInput input{.packed = features, .rows = batch.features.addresses.size()};
  if (!spec.inputs.empty()) {
    input.floats = EncodeInputs(place, spec, model.blueprint(), weights, batch.typed);
  } else if (!spec.binary) {
    input.floats = AggregateFixed(place, batch.gather, features);
  }
  const int64_t per_layer = model.shapes()[0].aggregations();
  for (int64_t layer = 0; layer < spec.layers; ++layer) {
    const Dropout dropout = DropoutAfter(layer, batch, mode);
    LayerRun run(
        place, model.blueprint().layers[layer], weights,
        {dropout.ordinals, std::span(batch.aggregations).subspan(layer * per_layer, per_layer),
         dropout, input});
    input = {.floats = run.Output(), .dropout = dropout};
  }
  return std::move(input.floats).value();
}

// It reads no value back, so on a GPU it only queues work.
void Differentiate(const Place& place, const Model& model, const Batch& batch,
                   const TrainingMode& mode, const float* weights, StepOutput output,
                   RowLender::Loan loan) {
  const c10::AutoGradMode recording(true);
  const Blueprint& blueprint = model.blueprint();
  const auto view = [&](const float* values, const float* lent) {
    Weights tensors = ViewWeights(place, blueprint, values);
    for (size_t type = 0; lent != nullptr && type < batch.typed.size(); ++type) {
      const int64_t rows = batch.typed[type].numbers.size();
      if (rows > 0)
        tensors[blueprint.first_of_input[type]] = place.View(lent, {rows, model.spec().hidden});
      lent += rows * model.spec().hidden;
    }
    return tensors;
  };
  const Weights parameters = view(weights, loan.rows);
  for (const at::Tensor& parameter : parameters) parameter.requires_grad_();
  const at::Tensor loss =
      LossOf(place, model, parameters, Layers(place, model, batch, parameters, mode), batch);
  const std::vector<at::Tensor> gradients = Gradients(loss, parameters);
  const c10::NoGradGuard copying;
  const Weights results = view(output.gradient.data(), loan.gradient);
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i].defined() ? results[i].copy_(gradients[i]) : results[i].zero_();
  }
  place.View(output.loss, {}).copy_(loss);
}

}  // namespace

InputPlan Model::input_plan() const {
  using enum InputPlan::Form;
  if (!spec_.inputs.empty()) return {.form = kTyped, .types = spec_.inputs};
  if (spec_.binary) return {.form = kPacked, .scaling = calibration_.feature_scaling};
  return {.form = shapes()[0].fused() ? kSummed : kDense};
}

void Model::LossAndGradient(Stream& stream, const std::shared_ptr<const Batch>& batch,
                            const TrainingMode& mode, std::span<const float> weights,
                            StepOutput output) const {
  const RowLender::Loan loan =
      output.lender != nullptr ? output.lender->Lend(*batch) : RowLender::Loan();
  if (batch->blocks.empty()) {
    stream.Zero(output.gradient);
    stream.Zero({output.loss, 1});
  } else {
    RunOn(stream, [=, this](const Place& place) {
      Differentiate(place, *this, *batch, mode, weights.data(), output, loan);
    });
  }
  if (output.lender != nullptr) output.lender->TakeBack();
}

Model Model::WithoutEmbeddings() const {
  ModelSpec rest = spec_;
  for (NodeInput& input : rest.inputs) input.nodes = 0;
  Model model = *this;
  model.blueprint_ = rest.LayOut();
  return model;
}

Array<float> Model::ApplyLayer(int layer, SummedRows input, int64_t rows,
                               std::span<const float> weights) const {
  const int64_t inputs = shapes()[layer].aggregated_width();
  const int64_t outputs = shapes()[layer].output_width;
  const float* weight = &weights[blueprint_.parameters[2L * layer].values.begin];
  const float* bias = &weights[blueprint_.parameters[2L * layer + 1].values.begin];
  if (layer + 1 < spec_.layers) {
    return HiddenForward({.weight = {weight, outputs, inputs}, .bias = bias}, input, rows).output;
  }
  const Place host;
  const at::Tensor sums = input.matrix != nullptr ? AggregateFixed(host, *input.matrix, input.rows)
                                                  : host.View(input.rows.data, {rows, inputs});
  return ToArray(Linear(sums, host.View(weight, {outputs, inputs}), host.View(bias, {outputs})));
}

std::vector<Array<float>> Model::Compute(int layer, std::span<const int> operations,
                                         const LayerInput& input,
                                         std::span<const float* const> given,
                                         std::span<const float> weights) const {
  const Place host;
  const std::vector<Operation>& steps = blueprint_.layers[layer];
  LayerRun::Context context{.ordinals = input.destinations,
                            .input = {.packed = input.rows, .rows = input.count}};
  if (input.rows.addresses == nullptr) {
    context.input.floats = host.View(input.rows.data, {input.count, input.rows.width});
  } else if (!spec_.binary) {
    context.input.floats = AggregateFixed(host, Identity(input.count), input.rows);
  }
  const Weights parameters = ViewWeights(host, blueprint_, weights.data());
  LayerRun run(host, steps, parameters, context);
  for (int at = 0; at < std::ssize(given); ++at) {
    if (given[at] != nullptr)
      run.Give(at, host.View(given[at], {std::ssize(input.destinations), steps[at].width}));
  }
  std::vector<Array<float>> values;
  for (const int operation : operations) values.push_back(ToArray(run.Value(operation)));
  return values;
}

Array<float> Model::Encode(std::span<const TypedRows> typed, std::span<const float> weights) const {
  return ToArray(
      EncodeInputs({}, spec_, blueprint_, ViewWeights({}, blueprint_, weights.data()), typed));
}

Array<float> Model::ApplyHead(const Aggregation& readout, const float* rows,
                              std::span<const float> weights) const {
  const Place host;
  return ToArray(mqgnn::ApplyHead(host, spec_, blueprint_,
                                  ViewWeights(host, blueprint_, weights.data()), readout,
                                  host.View(rows, {readout.forward.columns, spec_.hidden})));
}

}  // namespace mqgnn
