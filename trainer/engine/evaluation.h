#pragma once

#include "trainer/engine/job.h"
#include "trainer/inference/layerwise.h"
#include "trainer/run/early_stopping.h"

namespace mqgnn {

// A collective: the accuracy and mean loss over all ranks' `own` nodes, of which there must be
// some. Every rank gets the same bits. The loss is not finite if the model's output is not.
Score Evaluate(const Job& job, const Model& model, std::span<const float> weights,
               const LabelledItems& own, const InferenceOptions& options);

}  // namespace mqgnn
