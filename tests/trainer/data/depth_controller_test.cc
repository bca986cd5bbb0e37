#include "trainer/data/queues/depth_controller.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace mqgnn {
namespace {

using Step = DepthController::Step;

Step Timed(double prepare, double compute) {
  return {.prepare_seconds = prepare,
          .compute_seconds = compute,
          .batch_bytes = 100,
          .spare_bytes = 100'000};
}

int64_t Feed(DepthController& controller, const Step& step, int times) {
  int64_t depth = 0;
  for (int i = 0; i < times; ++i) depth = controller.Observe(step);
  return depth;
}

// A pipeline whose batches take `latency`, but come no faster than one per `service`.
int64_t Simulate(DepthController& controller, int64_t depth, double latency, double service,
                 int steps) {
  constexpr double kCompute = 0.01;
  for (int i = 0; i < steps; ++i) {
    const auto under_way = static_cast<double>(depth);
    Step step = Timed(std::max(latency, under_way * service), kCompute);
    step.wait_seconds = std::max(0.0, step.prepare_seconds / under_way - kCompute);
    depth = controller.Observe(step);
  }
  return depth;
}

TEST(DepthController, GivesThePapersExampleAndNeverLessThanOne) {
  EXPECT_EQ(DepthController().Observe(Timed(0.051, 0.01189)), 5);
  EXPECT_EQ(DepthController().Observe(Timed(0.001, 0.3)), 1);
  EXPECT_EQ(DepthController().Observe(Timed(0, 0)), 1);
  EXPECT_EQ(DepthController().Observe(Timed(1, 0)), DepthController::kMostDepth);
}

TEST(DepthController, CoversASlowBatchUntilItIsForgotten) {
  DepthController controller;
  EXPECT_EQ(Feed(controller, Timed(0.035, 0.01), 40), 4);
  EXPECT_EQ(controller.Observe(Timed(0.065, 0.01)), 7);
  EXPECT_EQ(Feed(controller, Timed(0.035, 0.01), 10), 7);
  EXPECT_EQ(Feed(controller, Timed(0.035, 0.01), 40), 4);
}

TEST(DepthController, ShrinksToWhatMemoryAllowsAndGrowsBack) {
  DepthController controller;
  Step step = Timed(0.095, 0.01);
  for (const auto [spare, depth] : {std::array{5000, 10}, {399, 3}, {-50, 1}, {5000, 10}}) {
    step.spare_bytes = spare;
    EXPECT_EQ(controller.Observe(step), depth);
  }
}

TEST(DepthController, DoesNotRunAwayWhenTheServersAreTheLimit) {
  DepthController controller;
  EXPECT_LE(Simulate(controller, 2, 0.04, 0.03, 5000), 14);
}

TEST(DepthController, FollowsALastingChangeInTheNetworkBothWays) {
  DepthController controller;
  EXPECT_EQ(Simulate(controller, 2, 0.005, 0, 200), 1);
  EXPECT_EQ(Simulate(controller, 1, 0.195, 0, 200), 20);
  EXPECT_EQ(Simulate(controller, 20, 0.005, 0, 200), 1);
}

}  // namespace
}  // namespace mqgnn
