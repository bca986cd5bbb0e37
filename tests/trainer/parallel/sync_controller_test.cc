#include "trainer/parallel/racom/sync_controller.h"

#include <gtest/gtest.h>

#include "common/base/random.h"

namespace mqgnn {
namespace {

constexpr RacomOptions kAdaptive{.adapt_staleness = true, .adapt_period = true};

// Steps of 10 ms, in which a reduction takes `latency` and the ranks wait for `waiting`.
void Feed(SyncController& controller, int steps, double latency, double waiting, double loss = 1) {
  for (int i = 0; i < steps; ++i) {
    controller.Observe({.loss = loss,
                        .busy_seconds = 0.01,
                        .waiting_seconds = waiting,
                        .latency_seconds = i % 4 == 0 ? latency : 0});
  }
}

TEST(SyncController, StaysWhereItStartedWhileNobodyWaits) {
  SyncController controller(kAdaptive);
  Feed(controller, 500, 0.008, 0.0001);
  EXPECT_EQ(controller.staleness(), 1);
  EXPECT_EQ(controller.period(), 4);
}

TEST(SyncController, HidesNoReductionThatCostsUnderThreePercentOfAStep) {
  // A millisecond of each latency is the hosts' own.
  for (const auto& [latency, staleness] : {std::pair(0.0012, 0), std::pair(0.0014, 1)}) {
    SyncController controller({.staleness = 0, .adapt_staleness = true});
    Feed(controller, 100, latency, 0);
    EXPECT_EQ(controller.staleness(), staleness) << latency;
  }
}

TEST(SyncController, WaitingForACoreIsNoLatency) {
  for (const auto& [latency, staleness] : {std::pair(0.005, 0), std::pair(0.012, 1)}) {
    SyncController controller({.staleness = 0, .adapt_staleness = true, .crowded = true});
    Feed(controller, 100, latency, 0);
    EXPECT_EQ(controller.staleness(), staleness) << latency;
  }
}

TEST(SyncController, AsksForAnExtraDrainOnlyAtAStepThatNoRankHasPassed) {
  SyncController controller({.period = 1000, .adapt_staleness = true}, 2);
  Feed(controller, 50, 0, 0.01);
  // Four steps may be pending, and two more applied but not yet observed.
  for (int step = 51; step < 60; ++step) EXPECT_EQ(controller.DrainsAt(step), step == 57) << step;
}

TEST(SyncController, TakesUpEarlierDecisionsOnlyWhereItAdapts) {
  SyncController adaptive(kAdaptive);
  SyncController fixed({.staleness = 0, .period = 5});
  for (SyncController* controller : {&adaptive, &fixed}) controller->Restore(77, {3, 32, 3});
  EXPECT_EQ(std::pair(adaptive.staleness(), adaptive.period()), std::pair(3L, 32L));
  EXPECT_EQ(std::pair(fixed.staleness(), fixed.period()), std::pair(0L, 5L));
}

TEST(SyncController, RaisesTheStalenessOnlyAfterFiftyStepsAndOnlyAsFarAsHidesAReduction) {
  SyncController controller(kAdaptive);
  Feed(controller, 49, 0.016, 0.006);
  EXPECT_EQ(controller.staleness(), 1);
  Feed(controller, 101, 0.016, 0);
  EXPECT_EQ(controller.staleness(), 2);
  Feed(controller, 100, 0.016, 0.002);  // The ranks' steps are unequal too.
  EXPECT_EQ(controller.staleness(), 3);
  Feed(controller, 100, 5, 1);
  EXPECT_EQ(controller.staleness(), SyncController::kMostStaleness);
  Feed(controller, 10, 0.002, 0);
  EXPECT_EQ(controller.staleness(), 1);
}

TEST(SyncController, LengthensThePeriodUntilDrainsTakeTwoPercentAndShortensItAgain) {
  SyncController controller(kAdaptive);
  Feed(controller, 20, 0.011, 0.005);
  EXPECT_EQ(controller.period(), 16);
  Feed(controller, 200, 0.011, 0.005);
  EXPECT_EQ(controller.period(), 64);  // 10 ms in 640.
  Feed(controller, 50, 0.0005, 0);
  EXPECT_EQ(controller.period(), 4);
}

TEST(SyncController, ASlowRankOrOneSlowReductionRaisesNothing) {
  SyncController controller(kAdaptive);
  Feed(controller, 199, 0.0005, 0.005);
  Feed(controller, 1, 0.5, 0.5);
  EXPECT_EQ(controller.staleness(), 0);
  EXPECT_EQ(controller.period(), 4);
}

TEST(SyncController, NoticesASlowerNetworkLongBeforeTheNextPeriodEnds) {
  SyncController controller({.period = 1000, .adapt_staleness = true});
  Feed(controller, 100, 0.0005, 0);
  for (int64_t step = 101; step <= 220; ++step) {
    const double latency = controller.DrainsAt(step) ? 0.026 : 0;
    controller.Observe(
        {.loss = 1, .busy_seconds = 0.01, .waiting_seconds = 0.015, .latency_seconds = latency});
  }
  EXPECT_EQ(controller.staleness(), 4);
}

TEST(SyncController, CutsBothWhenTheLossRisesAndRecoversWhenItHasSettled) {
  SyncController controller(kAdaptive);
  Feed(controller, 200, 0.036, 0.001);
  ASSERT_EQ(controller.staleness(), 4);
  Feed(controller, 10, 0.036, 0.001, 1.5);
  EXPECT_EQ(controller.staleness(), 2);
  EXPECT_EQ(controller.period(), 128);
  Feed(controller, 300, 0.036, 0.001, 0.9);
  EXPECT_EQ(controller.staleness(), 4);
}

TEST(SyncController, NoiseOnAPlateauIsNoRise) {
  SyncController controller(kAdaptive);
  int64_t cut = 0;
  for (int step = 0; step < 2000; ++step) {
    Feed(controller, 1, 0.035, 0, 0.8 + 0.4 * RandomKey{1}.Uniform(step));
    cut += step >= 70 && controller.staleness() < 4 ? 1 : 0;
  }
  EXPECT_EQ(cut, 0);
}

TEST(SyncController, LeavesAloneWhatTheUserFixed) {
  SyncController fixed({.staleness = 2, .period = 5});
  SyncController fixed_period({.period = 5, .adapt_staleness = true});
  for (SyncController* controller : {&fixed, &fixed_period}) Feed(*controller, 100, 0.045, 0.01);
  EXPECT_EQ(fixed.staleness(), 2);
  EXPECT_EQ(fixed_period.staleness(), 4);
  EXPECT_EQ(fixed.period(), 5);
  EXPECT_EQ(fixed_period.period(), 5);
}

}  // namespace
}  // namespace mqgnn
