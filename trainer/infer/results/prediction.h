#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "trainer/run/model_file.h"

namespace mqgnn {

// What a model's outputs for one example say.
struct Prediction {
  // The model must outlive it, and the outputs must be finite.
  Prediction(const TrainedModel& model, std::span<const float> outputs, bool with_probabilities);

  std::vector<std::string_view> labels;  // One class, or any number of labels.
  // The probability that all of those are right, or of a link; or the number that is predicted.
  double value = 1;
  std::vector<double> probabilities;  // By label, if they were asked for.
};

// A link's score, from its output.
double Sigmoid(double logit);

}  // namespace mqgnn
