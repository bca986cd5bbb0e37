#pragma once

#include "trainer/model/model_spec.h"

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

  // For training with a RowLender: the same model, whose weights lack those rows.
  Model WithoutEmbeddings() const {
    ModelSpec rest = spec_;
    for (NodeInput& input : rest.inputs) input.nodes = 0;
    Model model = *this;
    model.blueprint_ = rest.LayOut();
    return model;
  }

  const ModelSpec& spec() const { return spec_; }
  const Calibration& calibration() const { return calibration_; }
  const Blueprint& blueprint() const { return blueprint_; }
  const std::vector<LayerShape>& shapes() const { return blueprint_.shapes; }

  InputPlan input_plan() const {
    using enum InputPlan::Form;
    if (!spec_.inputs.empty()) return {.form = kTyped, .types = spec_.inputs};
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
