#include "trainer/embed/encoder.h"

namespace mqgnn {

Encoder::Encoder(const EmbeddingSpec& spec, const Blueprint& tower, std::span<const float> weights,
                 std::span<float> gradient)
    : spec_(spec), tower_(Model::OfLayers(tower)), weights_(weights), gradient_(gradient) {}

NormalizeRows Encoder::Normalization() {
  return {levels_.back().data(), spec_.dim, factors_.data()};
}

Array<float> Encoder::Convolve(Executor& executor, int layer) {
  const auto& [destinations, edges] = inputs_->layers[layer];
  const Array<float>& input = levels_.back();
  if (!spec_.has_weights()) return executor.Multiply(edges.forward, input.data(), spec_.dim);
  Array<float> output = executor.Take<float>(destinations * spec_.dim);
  const std::span ordinals(reinterpret_cast<const Ordinal*>(inputs_->ordinals.data()),
                           destinations);
  runner_->Forward(layer, 0, {.rows = destinations, .ordinals = ordinals, .edges = &edges},
                   {{.rows = {.data = input.data(), .width = spec_.dim}}, input.size() / spec_.dim},
                   output.data());
  return output;
}

const float* Encoder::Forward(Executor& executor, const std::shared_ptr<const NodeInputs>& inputs,
                              Array<float> rows) {
  inputs_ = inputs;
  levels_.clear();
  if (spec_.has_weights()) {
    Runner::Options options{.weights = weights_, .keep = inputs};
    if (!gradient_.empty()) options.output = {gradient_};
    runner_.emplace(tower_, executor.stream(), std::move(options));
  }
  if (inputs->nodes == 0) return nullptr;
  const int64_t width = spec_.width();
  if (inputs->slots > 0) {
    pooled_ = executor.Multiply(inputs->pooling.forward, rows.data(), width);
    rows = executor.Take<float>(inputs->nodes * width);
    executor.EachRow(inputs->nodes, AddSlots{pooled_.data(), inputs->slots, width, rows.data()});
  }
  levels_.push_back(std::move(rows));
  const auto alpha = static_cast<float>(spec_.alpha);
  for (int layer = 0; layer < spec_.layers; ++layer) {
    Array<float> sums = Convolve(executor, layer);
    executor.EachRow(
        inputs->layers[layer].destinations,
        BlendRows{alpha, levels_[0].data(), 1 - alpha, sums.data(), sums.data(), width});
    levels_.push_back(std::move(sums));
  }
  if (spec_.normalize) {
    factors_ = executor.Take<float>(inputs->vectors * width / spec_.dim);
    executor.EachRow(factors_.size(), Normalization());
  }
  return levels_.back().data();
}

Array<float> Encoder::TowerGradient(Executor& executor, Array<float> gradient) {
  const auto alpha = static_cast<float>(spec_.alpha);
  const int64_t dim = spec_.dim;
  std::vector<Array<float>> outputs;  // The gradient of each layer's, times 1 - alpha.
  for (int layer = static_cast<int>(spec_.layers) - 1; layer >= 0; --layer) {
    const auto& [destinations, edges] = inputs_->layers[layer];
    float* upstream = outputs.emplace_back(std::move(gradient)).data();
    executor.EachRow(destinations, BlendRows{1 - alpha, upstream, 0, upstream, upstream, dim});
    if (spec_.has_weights()) {
      gradient = executor.Take<float>(levels_[layer].size());
      runner_->Backward(layer, 0, {.rows = {.data = upstream, .width = dim}}, gradient.data());
    } else {
      gradient = executor.Multiply(edges.backward, upstream, dim);
    }
  }
  for (const Array<float>& output : outputs) {
    executor.EachRow(output.size() / dim, BlendRows{alpha / (1 - alpha), output.data(), 1,
                                                    gradient.data(), gradient.data(), dim});
  }
  return gradient;
}

Array<float> Encoder::Backward(Executor& executor, Array<float> gradient) {
  if (inputs_->nodes == 0) return {};
  if (spec_.normalize)
    executor.EachRow(factors_.size(), NormalizeGradients{Normalization(), gradient.data()});
  gradient = TowerGradient(executor, std::move(gradient));
  levels_.clear();
  if (inputs_->slots == 0) return gradient;
  executor.EachRow(inputs_->nodes,
                   SlotGradients{pooled_.data(), inputs_->slots, spec_.width(), gradient.data()});
  return executor.Multiply(inputs_->pooling.backward, pooled_.data(), spec_.width());
}

}  // namespace mqgnn
