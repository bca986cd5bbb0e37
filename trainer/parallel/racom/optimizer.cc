#include "trainer/parallel/racom/optimizer.h"

#include <cmath>
#include <numbers>

#include "common/device/arena.h"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {

double OptimizerOptions::RateAt(int64_t update) const {
  if (update <= warmup)
    return learning_rate * static_cast<double>(update) / static_cast<double>(warmup);
  if (schedule == Schedule::kConstant) return learning_rate;
  const double done =
      std::min(1.0, static_cast<double>(update - 1 - warmup) /
                        static_cast<double>(std::max<int64_t>(updates - warmup, 1)));
  return learning_rate *
         (schedule == Schedule::kLinear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2);
}

TrainingState GradientDescent::Start(Stream& stream, std::span<const float> weights) const {
  TrainingState state{.weights = Upload(stream, weights),
                      .moments = stream.device().Allocate<float>(2 * std::ssize(weights))};
  if (options_.clip > 0)
    state.scratch = stream.device().Allocate<double>(UpdateStep::kNormLanes + 1);
  stream.Zero(state.moments);
  return state;
}

void GradientDescent::Update(Stream& stream, TrainingState& state, std::span<const float> gradient,
                             float scale) const {
  const double rate = options_.RateAt(++state.updates);
  const auto updates = static_cast<double>(state.updates);
  const UpdateRule rule = options_.rule;
  const double bias = rule == UpdateRule::kSgd ? 1 : 1 - std::pow(UpdateStep::kBeta1, updates);
  UpdateStep step{
      .count = state.weights.size(),
      .weights = state.weights.data(),
      .moments = state.moments.data(),
      .gradient = gradient.data(),
      .scale = scale,
      .rate = static_cast<float>(rate / bias),
      .correction = static_cast<float>(1 / std::sqrt(1 - std::pow(UpdateStep::kBeta2, updates))),
      .rule = rule,
      .momentum = static_cast<float>(options_.momentum),
      .clip = static_cast<float>(options_.clip),
      .norms = state.scratch.data()};
  auto update_to = [&, done = int64_t{0}](int64_t end, double decay) mutable {
    step.piece = {std::exchange(done, end), end};
    step.decay = static_cast<float>(decay * (rule == UpdateRule::kAdamW ? rate : 1));
    if (step.piece.size() == 0) return;
    if (!stream.on_gpu()) return UpdateWeights(step);
    ArenaGpu gpu(stream);
    UpdateWeights(gpu, step);
  };
  for (const Range rows : options_.embeddings) {
    update_to(rows.begin, options_.weight_decay);
    update_to(rows.end, options_.embedding_decay);
  }
  update_to(step.count, options_.weight_decay);
}

}  // namespace mqgnn
