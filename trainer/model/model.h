#pragma once

#include "trainer/model/sparse_input.h"

namespace mqgnn {

// A stack of layers, a head and a loss, for a Runner. It keeps no weights, so the true, scratch and
// best ones all go through the same code.
class Model {
 public:
  explicit Model(ModelSpec spec, Calibration calibration = {})
      : spec_(std::move(spec)), calibration_(std::move(calibration)), blueprint_(spec_.LayOut()) {}

  // Only layers, whose inputs and loss are the caller's.
  static Model OfLayers(Blueprint layers) {
    Model model;
    model.blueprint_ = std::move(layers);
    return model;
  }

  // The same model, laid out for the way in which a graph stores its features.
  Model On(const GraphInfo& graph) const {
    Model model = *this;
    const Column* features = graph.FindColumn(kFeatureColumn);
    if (features != nullptr && features->sparse() && !encodes())
      MultiplyInputFirst(model.blueprint_);
    return model;
  }

  // For training with a RowLender: the same model, whose weights lack those rows.
  Model WithoutEmbeddings() const {
    ModelSpec rest = spec_;
    for (NodeInput& input : rest.inputs) input.nodes = 0;
    Model model = *this;
    model.blueprint_ = rest.LayOut();
    return model;
  }

  // Whether its first layer needs only sums of the features, which no weight changes.
  bool starts_from_sums() const {
    return input_plan().form == InputPlan::Form::kSummed && spec_.summary == 0;
  }
  // For one that does: a model without weights, whose first layer gives just those.
  Model FirstSums() const {
    Model model = *this;
    model.blueprint_.parameters.clear();
    model.blueprint_.layers[0].resize(Layer::kSums + 1);
    model.blueprint_.shapes[0].output_width = model.blueprint_.layers[0].back().width;
    return model;
  }

  const ModelSpec& spec() const { return spec_; }
  const Calibration& calibration() const { return calibration_; }
  const Blueprint& blueprint() const { return blueprint_; }
  const std::vector<LayerShape>& shapes() const { return blueprint_.shapes; }

  // Whether the rows that its first layer starts from are computed.
  bool encodes() const { return blueprint_.learns_inputs; }

  // For a graph without times: a draw of all neighbours, with all that its layers read of the
  // edges.
  SampleOptions AllNeighbors() const {
    const bool symmetric = spec_.NeedsSourceDegrees();
    SampleOptions all{.source_degrees = symmetric && !calibration_.weighted,
                      .by_type = std::vector(spec_.relations.size(), kAllNeighbors)};
    if (spec_.edge_features > 0)
      all.columns = {{std::string(kFeatureColumn)}, spec_.edge_features * int64_t{sizeof(float)}};
    if (calibration_.weighted) all.weight_use = symmetric ? WeightUse::kSum : WeightUse::kMean;
    return all;
  }

  InputPlan input_plan() const {
    using enum InputPlan::Form;
    if (!spec_.inputs.empty()) return {.form = kTyped, .types = spec_.inputs};
    if (encodes()) return {.form = kTyped, .types = {{.features = spec_.features}}};
    if (spec_.binary) return {.form = kPacked, .scaling = calibration_.feature_scaling};
    return {.form = shapes()[0].summed ? kSummed : kDense};
  }

 private:
  Model() = default;

  ModelSpec spec_;
  Calibration calibration_;
  Blueprint blueprint_;
};

}  // namespace mqgnn
