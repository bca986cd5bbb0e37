#include "trainer/models/model_spec.h"

#include <array>
#include <cmath>

#include "common/base/error.h"

namespace mqgnn {
namespace {

struct Bounds {
  double weight;
  double bias;
};

Bounds FanIn(const LayerShape& shape) {
  const double bound = 1 / std::sqrt(shape.input_width);
  return {.weight = bound, .bias = bound};
}

Bounds Glorot(const LayerShape& shape) {
  return {.weight = std::sqrt(6 / static_cast<double>(shape.input_width + shape.output_width)),
          .bias = 0};
}

// Each starts as PyTorch Geometric's layer of the same kind does.
struct ModelKind {
  const char* name;
  AggregationRule rule;
  Bounds (*initial_bounds)(const LayerShape&);
};

constexpr std::array<ModelKind, 2> kKinds = {
    {{"sage", AggregationRule::kSelfAndMean, FanIn}, {"gcn", AggregationRule::kSymmetric, Glorot}}};

const ModelKind& KindOf(const std::string& name) {
  for (const ModelKind& kind : kKinds) {
    if (kind.name == name) return kind;
  }
  throw InputError("there is no model \"{}\"; this version has {}", name, Join(ModelNames(), ", "));
}

}  // namespace

std::vector<std::string> ModelNames() {
  std::vector<std::string> names;
  names.reserve(kKinds.size());
  for (const ModelKind& kind : kKinds) names.emplace_back(kind.name);
  return names;
}

std::vector<LayerShape> ModelSpec::Shapes() const {
  std::vector<LayerShape> shapes(layers);
  for (int64_t layer = 0; layer < layers; ++layer) {
    shapes[layer] = {.rule = KindOf(name).rule,
                     .input_width = layer == 0 ? features : hidden,
                     .output_width = layer == layers - 1 ? classes : hidden};
  }
  return shapes;
}

bool ModelSpec::NeedsSourceDegrees() const {
  return KindOf(name).rule == AggregationRule::kSymmetric;
}

void ModelSpec::RequirePlausible(int64_t most_layers) const {
  const double widest = static_cast<double>(std::max({features, hidden, classes}));
  const double widths = static_cast<double>(std::max(hidden, classes));
  if (layers < 1 || layers > most_layers || std::min({features, hidden, classes}) < 1 ||
      widest * widths * static_cast<double>(layers) > 0x1p56) {
    throw Error("its sizes make no sense");
  }
}

std::vector<Parameter> ModelSpec::Parameters() const {
  std::vector<Parameter> parameters;
  const auto add = [&](std::string label, std::vector<int64_t> shape, double bound) {
    const int64_t begin = parameters.empty() ? 0 : parameters.back().values.end;
    const int64_t count = shape[0] * (shape.size() == 2 ? shape[1] : 1);
    parameters.push_back(
        {std::move(label), std::move(shape), {begin, begin + count}, static_cast<float>(bound)});
  };
  for (int layer = 0; const LayerShape& shape : Shapes()) {
    const Bounds bounds = KindOf(name).initial_bounds(shape);
    add(Format("layers.{}.weight", layer), {shape.output_width, shape.aggregated_width()},
        bounds.weight);
    add(Format("layers.{}.bias", layer++), {shape.output_width}, bounds.bias);
  }
  return parameters;
}

std::vector<float> ModelSpec::InitialWeights(RandomKey key) const {
  std::vector<float> weights;
  for (const Parameter& parameter : Parameters()) {
    for (int64_t i = parameter.values.begin; i < parameter.values.end; ++i) {
      weights.push_back(parameter.initial_bound * static_cast<float>(2 * key.Uniform(i) - 1));
    }
  }
  return weights;
}

}  // namespace mqgnn
