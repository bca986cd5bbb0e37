#pragma once

#include "trainer/model/model.h"

namespace mqgnn {

// How a run validates where the user leaves that open, so that it takes at most a tenth of the
// time. It follows from counts and never from a clock, so every layout keeps the same model.
struct ValidationPlan {
  struct Sizes {
    std::vector<int> fanouts;       // Of training. Empty for a full batch.
    std::vector<int> eval_fanouts;  // Those that the user gave, if any.
    double step_nodes = 0;          // The seeds of a step.
    int64_t steps_per_epoch = 0;
    double valid_nodes = 0;
  };

  ValidationPlan(const GraphInfo& graph, const Model& model, const Sizes& sizes);

  int64_t epochs = 1;        // From one to the next.
  std::vector<int> fanouts;  // Empty takes all neighbours.
};

// About as many as the first layer computes for so many targets.
double FirstLayerRows(const GraphInfo& graph, const Model& model, double targets,
                      std::span<const int> fanouts);

}  // namespace mqgnn
