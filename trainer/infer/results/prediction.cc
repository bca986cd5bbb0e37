#include "trainer/infer/results/prediction.h"

#include <algorithm>
#include <cmath>

#include "common/kernels/softmax.h"

namespace mqgnn {

double Sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

Prediction::Prediction(const TrainedModel& model, std::span<const float> outputs,
                       bool with_probabilities) {
  if (model.spec.scores_links()) {
    value = model.calibration.link_loss == LinkLoss::kSigmoid ? Sigmoid(outputs[0]) : outputs[0];
  } else if (model.spec.label_kind == LabelKind::kNumber) {
    value = model.calibration.label_mean + model.calibration.label_scale * outputs[0];
  } else if (model.spec.label_kind == LabelKind::kClass) {
    std::vector<float> powers(with_probabilities ? outputs.size() : 0);
    const Softmax softmax(outputs, with_probabilities ? powers.data() : nullptr);
    labels = {model.label_names[softmax.best]};
    value = 1 / softmax.total;
    probabilities.assign(powers.begin(), powers.end());
    for (double& probability : probabilities) probability *= value;
  } else {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] > 0) labels.emplace_back(model.label_names[i]);
      value *= Sigmoid(std::abs(outputs[i]));
      if (with_probabilities) probabilities.push_back(Sigmoid(outputs[i]));
    }
  }
}

}  // namespace mqgnn
