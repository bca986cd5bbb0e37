#include "trainer/parallel/racom/optimizer.h"

#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::FloatNear;
using testing::Pointwise;

std::vector<float> After(int updates, const OptimizerOptions& options,
                         const std::vector<float>& weights, const std::vector<float>& gradient,
                         float scale = 1) {
  const GradientDescent optimizer(options);
  TrainingState state = optimizer.Start(HostStream(), weights);
  for (int i = 0; i < updates; ++i) optimizer.Update(HostStream(), state, gradient, scale);
  return ToVector(state.weights);
}

TEST(Sgd, KeepsAVelocityOfGradientAndDecay) {
  // Velocities: 2 + 0.5 = 2.5, and then 1.25 + 2 + 0.375 = 3.625.
  EXPECT_THAT(After(2, {0.1, 0.5, UpdateRule::kSgd, 0.5}, {1}, {2}),
              Pointwise(FloatNear(1e-6), {0.3875}));
}

TEST(AdamW, DecaysTheWeightAndNotThroughTheMoments) {
  EXPECT_THAT(After(1, {0.1, 0.5, UpdateRule::kAdamW}, {2, 2}, {-0.1F, 0}),
              Pointwise(FloatNear(1e-6), {2.0, 1.9}));
}

TEST(Clipping, ScalesOnlyAGradientWhoseNormIsLarger) {
  const OptimizerOptions options{.learning_rate = 1, .rule = UpdateRule::kSgd, .clip = 5};
  std::vector<float> gradient(2500);
  gradient[0] = 3;
  gradient[2499] = 4;
  for (const auto& [scale, length] : {std::pair(10.0F, 5.0), {0.5F, 2.5}}) {
    const std::vector<float> weights = After(1, options, std::vector<float>(2500), gradient, scale);
    EXPECT_NEAR(weights[0], -0.6 * length, 1e-5);
    EXPECT_NEAR(weights[2499], -0.8 * length, 1e-5);
  }
}

TEST(Schedule, RisesOverTheWarmUpAndThenFalls) {
  const auto rates = [](Schedule schedule) {
    const OptimizerOptions options{
        .learning_rate = 8, .schedule = schedule, .warmup = 2, .updates = 6};
    std::vector<float> all;
    for (int update = 1; update <= 6; ++update)
      all.push_back(static_cast<float>(options.RateAt(update)));
    return all;
  };
  EXPECT_THAT(rates(Schedule::kConstant), testing::ElementsAre(4, 8, 8, 8, 8, 8));
  EXPECT_THAT(rates(Schedule::kLinear), testing::ElementsAre(4, 8, 8, 6, 4, 2));
  EXPECT_THAT(rates(Schedule::kCosine),
              Pointwise(FloatNear(1e-3), {4.0, 8.0, 8.0, 6.828, 4.0, 1.172}));
}

}  // namespace
}  // namespace mqgnn
