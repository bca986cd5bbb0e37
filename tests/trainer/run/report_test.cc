#include <gmock/gmock.h>

#include "trainer/run/report/bottleneck.h"
#include "trainer/run/report/series.h"
#include "trainer/run/report/timeline.h"

namespace mqgnn {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The times are: computing, waiting for a batch, for rows and for gradients, updating, sampling and
// gathering.
TEST(Bottleneck, NamesTheLongestWaitAndAnOptionForItsCause) {
  const auto name = [](std::vector<StepTotals> ranks,
                       const RunSettings& settings = {{"queue-depth", "auto"}}) {
    return NameBottleneck(ranks, settings);
  };
  EXPECT_EQ(name({{1, {4, 5, 0, 0, 1, 1, 6}, 4, 0, 0, {100}}}),
            "Waiting for batches is the bottleneck, at 50% of a step, as features come slowly from "
            "the servers; try a larger `--cache`.");
  EXPECT_THAT(name({{1, {4, 5, 0, 0, 1, 6, 1}, 4}}), HasSubstr("`--fanout`"));
  EXPECT_THAT(name({{1, {4, 5, 0, 0, 1, 6, 1}, 4}}, {{"queue-depth", "0"}}),
              HasSubstr("`--queue-depth auto`"));
  const StepTotals waiting{1, {3, 0, 0, 6, 1}, 3};
  EXPECT_THAT(name({waiting, waiting}, {{"sync", "lockstep"}}),
              AllOf(HasSubstr("60%"), HasSubstr("`--sync racom`")));
  EXPECT_THAT(name({waiting, {1, {9, 0, 0, 0, 1}, 9}}), HasSubstr("rank 1 works 1.5 times"));
  EXPECT_THAT(name({{1, {8, 1, 0, 0, 1}, 8}}), HasSubstr("Computing is the bottleneck, at 80%"));
  EXPECT_THAT(name({{1, {8, 1, 0, 0, 1}, 8}}, {{"model", "none"}}), HasSubstr("`--hidden`"));
  EXPECT_EQ(name({{}}), "");
}

TEST(Series, KeepsTheMeansOfEqualStretches) {
  Series<1> series;
  for (int value = 0; value < 802; ++value) series.Add({static_cast<double>(value)});
  const auto means = series.Means();
  ASSERT_EQ(means.size(), 201);
  EXPECT_EQ(means[0][0], 1.5);
  EXPECT_EQ(means[199][0], 797.5);
  EXPECT_EQ(means[200][0], 800.5);
}

TEST(Timeline, WorkersThatOverlapGetLanesOfTheirOwn) {
  const std::vector<Lane> lanes = SortIntoLanes({{Phase::kCompute, 1, 3, 9},
                                                 {Phase::kSample, 3, 2, 4},
                                                 {Phase::kSample, 2, 1, 3},
                                                 {Phase::kSample, 1, 0, 2}});
  ASSERT_EQ(lanes.size(), 3);
  EXPECT_THAT(lanes[0].spans, testing::ElementsAre(testing::Field(&PhaseSpan::step, 1),
                                                   testing::Field(&PhaseSpan::step, 3)));
  EXPECT_EQ(lanes[1].spans.at(0).step, 2);
  EXPECT_STREQ(lanes[2].name, "train");
}

}  // namespace
}  // namespace mqgnn
