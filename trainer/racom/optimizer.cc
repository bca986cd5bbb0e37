#include "trainer/racom/optimizer.h"

#include <cmath>

#include "common/device/arena.h"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {

TrainingState Adam::Start(Stream& stream, std::span<const float> weights) const {
  TrainingState state{.weights = Upload(stream, weights),
                      .moments = stream.device().Allocate<float>(2 * std::ssize(weights))};
  stream.Zero(state.moments);
  return state;
}

void Adam::Update(Stream& stream, TrainingState& state, std::span<const float> gradient,
                  float scale) const {
  const auto updates = static_cast<double>(++state.updates);
  const AdamStep step{
      .count = state.weights.size(),
      .weights = state.weights.data(),
      .moments = state.moments.data(),
      .gradient = gradient.data(),
      .scale = scale,
      .decay = static_cast<float>(weight_decay_),
      .rate = static_cast<float>(learning_rate_ / (1 - std::pow(AdamStep::kBeta1, updates))),
      .correction = static_cast<float>(1 / std::sqrt(1 - std::pow(AdamStep::kBeta2, updates)))};
  if (!stream.on_gpu()) return AdamUpdate(step);
  Workspace gpu(stream);
  AdamUpdate(gpu, step);
}

}  // namespace mqgnn
