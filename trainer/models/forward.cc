#include "trainer/models/forward.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/zeros.h>

#include "trainer/ops/torch_stream.h"

namespace mqgnn {
namespace {

// Summed over the batch's examples.
at::Tensor Loss(const Place& place, LabelKind kind, const at::Tensor& outputs, const Batch& batch) {
  if (kind == LabelKind::kClass) {
    const at::Tensor labels = place.View(batch.labels);
    if (batch.targets.empty())
      return at::cross_entropy_loss(outputs, labels, {}, at::Reduction::Sum);
    return at::cross_entropy_loss(outputs, labels, {}, at::Reduction::None)
        .dot(place.View(batch.targets.data(), {batch.targets.size()}));
  }
  const at::Tensor targets = place.View(batch.targets.data(), outputs.sizes());
  if (kind == LabelKind::kNumber) return outputs.sub(targets).square().sum();
  if (outputs.size(1) == 1)
    return at::binary_cross_entropy_with_logits(outputs, targets, {}, {}, at::Reduction::Sum);
  const at::Tensor known = targets.eq(targets).to(at::kFloat);
  return at::binary_cross_entropy_with_logits(outputs, targets.nan_to_num(), known, {},
                                              at::Reduction::Sum)
      .div(outputs.size(1));
}

}  // namespace

void RunOn(Stream& stream, const std::function<void(const Place&)>& work) {
  if (!stream.on_gpu()) return work({});
  QueueTorchWork(stream, [work, &stream](int cuda_index) {
    Place place{.gpu = &stream};
    if (cuda_index >= 0)
      place.floats = place.floats.device(at::kCUDA, static_cast<at::DeviceIndex>(cuda_index));
    work(place);
  });
}

Weights ViewWeights(const Place& place, const Blueprint& blueprint, const float* weights) {
  Weights tensors;
  for (const Parameter& parameter : blueprint.parameters) {
    tensors.push_back(place.View(weights + parameter.values.begin, parameter.shape));
  }
  return tensors;
}

at::Tensor EncodeInputs(const Place& place, const ModelSpec& spec, const Blueprint& blueprint,
                        const Weights& weights, std::span<const TypedRows> typed) {
  int64_t count = 0;
  for (const TypedRows& rows : typed) count += rows.positions.size();
  at::Tensor all = at::zeros({count, spec.hidden}, place.floats);
  for (size_t type = 0; type < typed.size(); ++type) {
    const auto& [positions, numbers, features] = typed[type];
    if (positions.empty()) continue;
    const int first = blueprint.first_of_input[type];
    const int64_t width = spec.inputs[type].features;
    const bool lent = blueprint.parameters[first].values.size() == 0;
    // No node is here twice, so the gradients of both copies need no sums, and are deterministic.
    all.index_copy_(0, place.View(positions),
                    lent ? weights[first]
                    : width == 0
                        ? weights[first].index_select(0, place.View(numbers))
                        : at::linear(place.View(features.data(), {positions.size(), width}),
                                     weights[first], weights[first + 1]));
  }
  return all;
}

at::Tensor ApplyHead(const Place& place, const ModelSpec& spec, const Blueprint& blueprint,
                     const Weights& weights, const Aggregation& readout, const at::Tensor& rows) {
  if (spec.head == Head::kNone) return rows;
  const auto linear = [&](int index, const at::Tensor& input) {
    const int first = blueprint.first_of_head + 2 * index;
    return at::linear(input, weights[first], weights[first + 1]);
  };
  if (spec.pools()) return linear(0, Aggregate(place, readout, spec.binary ? rows : rows.relu()));
  const at::Tensor ends = Aggregate(place, readout, rows).view({-1, 2, spec.hidden});
  const at::Tensor product = ends.select(1, 0).mul(ends.select(1, 1));
  return spec.head == Head::kDot ? product.sum(1, true) : linear(1, linear(0, product).relu());
}

at::Tensor LossOf(const Place& place, const Model& model, const Weights& weights,
                  const at::Tensor& rows, const Batch& batch) {
  const ModelSpec& spec = model.spec();
  const at::Tensor outputs =
      ApplyHead(place, spec, model.blueprint(), weights, batch.readout, rows);
  return Loss(place, spec.label_kind, outputs, batch).div(batch.global_seeds);
}

const at::Tensor& LayerRun::Value(int operation) {
  at::Tensor& value = values_[operation];
  if (!value.defined()) value = Compute(layer_[operation]);
  return value;
}

at::Tensor LayerRun::Compute(const Operation& step) {
  using enum Operation::Kind;
  const auto input = [&](int index) { return Value(step.inputs[index]); };
  const auto parameter = [&](int index) {
    const int at = step.parameters[index];
    return at < 0 ? std::nullopt : std::optional(weights_[at]);
  };
  switch (step.kind) {
    case kInput:
      return context_.input.floats.value();
    case kOwn:
      return input(0).narrow(0, 0, std::ssize(context_.ordinals));
    case kLinear:
      return at::linear(input(0), *parameter(0), parameter(1));
    case kBinaryLinear:
      return BinaryProduct(place_, context_.input, *parameter(0)).add(*parameter(1));
    case kHeadScores: {
      const at::Tensor by_head = parameter(0)->view({step.heads, -1, parameter(0)->size(1)});
      return at::linear(input(0), by_head.mul(parameter(1)->unsqueeze(2)).sum(1));
    }
    case kAggregate:
      return Aggregate(place_, context_.edges[step.relation], input(0)).view({-1, step.width});
    case kMaximum:
      return TakeMaximum(place_, context_.edges[step.relation], input(0));
    case kAttend:
      return Attend(place_, context_.edges[step.relation], {step.scoring, step.heads},
                    {input(2), input(1), input(0), parameter(0)});
    case kAdd:
      return input(0).add(input(1));
    case kJoin:
      return at::cat({input(0), input(1)}, 1);
    case kRelu:
      return input(0).relu();
    case kBias:
      return input(0).add(*parameter(1));
    case kNormalize:
      return at::layer_norm(input(0), {step.width}, parameter(0), parameter(1));
    case kOfType: {
      const at::Tensor nodes = place_.View(
          {reinterpret_cast<const int64_t*>(context_.ordinals.data()), context_.ordinals.size()});
      return input(0).mul(
          nodes.ge(step.ordinals.begin).logical_and(nodes.lt(step.ordinals.end)).unsqueeze(1));
    }
    case kActivate:
      return Activate(place_, input(0), context_.dropout);
  }
  return {};
}

}  // namespace mqgnn
