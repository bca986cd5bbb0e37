#include "trainer/inference/prediction.h"

#include <cmath>

#include "common/base/error.h"
#include "trainer/run/metrics.h"

namespace mqgnn {

double Sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

Prediction::Prediction(const TrainedModel& model, std::span<const float> outputs,
                       std::string_view id) {
  if (!std::ranges::all_of(outputs, [](float output) { return std::isfinite(output); })) {
    throw Error("the model's output for {} \"{}\" is not finite; check the scale of the features",
                model.spec.pools() ? "graph" : "node", id);
  }
  probabilities.reserve(model.label_names.size());
  if (model.spec.scores_links()) {
    value = Sigmoid(outputs[0]);
  } else if (model.spec.label_kind == LabelKind::kNumber) {
    value = model.calibration.label_mean + model.calibration.label_scale * outputs[0];
  } else if (model.spec.label_kind == LabelKind::kClass) {
    const Softmax softmax(outputs);
    for (const float logit : outputs)
      probabilities.push_back(std::exp(softmax.LogProbability(logit)));
    labels = {model.label_names[softmax.best]};
    value = probabilities[softmax.best];
  } else {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] > 0) labels.emplace_back(model.label_names[i]);
      value *= Sigmoid(std::abs(outputs[i]));
      probabilities.push_back(Sigmoid(outputs[i]));
    }
  }
}

}  // namespace mqgnn
