#include "trainer/infer/prediction.h"

#include <algorithm>
#include <cmath>

#include "trainer/model/metrics.h"

namespace mqgnn {

double Sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

Prediction::Prediction(const TrainedModel& model, std::span<const float> outputs,
                       bool with_probabilities) {
  if (with_probabilities) probabilities.reserve(model.label_names.size());
  if (model.spec.scores_links()) {
    value = Sigmoid(outputs[0]);
  } else if (model.spec.label_kind == LabelKind::kNumber) {
    value = model.calibration.label_mean + model.calibration.label_scale * outputs[0];
  } else if (model.spec.label_kind == LabelKind::kClass) {
    const Softmax softmax(outputs);
    labels = {model.label_names[softmax.best]};
    value = softmax.Probability(softmax.largest);
    if (!with_probabilities) return;
    for (const float logit : outputs) probabilities.push_back(softmax.Probability(logit));
  } else {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] > 0) labels.emplace_back(model.label_names[i]);
      value *= Sigmoid(std::abs(outputs[i]));
      if (with_probabilities) probabilities.push_back(Sigmoid(outputs[i]));
    }
  }
}

}  // namespace mqgnn
