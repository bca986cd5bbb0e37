#include "trainer/model/metrics.h"

#include <cmath>

#include "tests/support/ranks.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

struct Example {
  std::vector<float> outputs;
  std::vector<float> wanted;  // Or the class.
};

// Rank 0 has the first `split` examples, rank 1 the rest, and any other rank none.
void ExpectScore(const std::string& name, const ModelSpec& spec, const std::vector<Example>& all,
                 size_t split, double expected) {
  RunOnRanks([&](Communicator& comm) {
    const std::span<const Example> own = comm.rank() == 0   ? std::span(all).first(split)
                                         : comm.rank() == 1 ? std::span(all).subspan(split)
                                                            : std::span<const Example>();
    std::vector<float> wanted;
    for (const Example& example : own)
      wanted.insert(wanted.end(), example.wanted.begin(), example.wanted.end());
    Seeds seeds{
        .labels = Array<int64_t>::CopyOf(std::vector<int64_t>(wanted.begin(), wanted.end())),
        .targets = Array<float>::CopyOf(wanted)};
    const Metric metric = Metric::Named(name);
    seeds.count = std::ssize(own);
    for (const int64_t memory : {INT64_MAX, int64_t{0}}) {
      Scorer scorer(metric, spec, seeds, 10, memory);
      const Score score = scorer.Run(comm, [&] {
        for (int64_t i = 0; const Example& example : own) scorer.Add(i++, example.outputs);
      });
      EXPECT_NEAR(metric.ValueOf(score), expected, 1e-9) << name << " in " << memory;
    }
  });
}

TEST(Metrics, OfClassesMatchCountsByHand) {
  // Predicted 0, 0, 1, 2, 2 for 0, 1, 1, 2, 0. Class 3 is in neither.
  const std::vector<Example> all = {{{1, 0, 0, 0}, {0}},
                                    {{1, 0, 0, 0}, {1}},
                                    {{0, 1, 0, 0}, {1}},
                                    {{0, 0, 1, 0}, {2}},
                                    {{0, 0, 1, 0}, {0}}};
  ExpectScore("accuracy", {.classes = 4}, all, 1, 0.6);
  ExpectScore("micro-f1", {.classes = 4}, all, 1, 0.6);
  ExpectScore("macro-f1", {.classes = 4}, all, 1, (0.5 + 2 / 3.0 + 2 / 3.0) / 3);
  ExpectScore("auc", {.classes = 4}, all, 2, (3.5 / 6 + 4.5 / 6 + 3.5 / 4) / 3);
}

TEST(Metrics, CurvesSpanTheRanksAndTakeTiesAsOnePoint) {
  // The rarer class is the first. Neither rank could draw a curve alone.
  const std::vector<Example> all = {
      {{90, 0}, {0}}, {{1, 0}, {0}}, {{80, 0}, {1}}, {{1, 0}, {1}}, {{0, 0}, {1}}};
  ExpectScore("auc", {.classes = 2}, all, 2, 4.5 / 6);
  ExpectScore("ap", {.classes = 2}, all, 2, (1 + 0.5) / 2);
}

TEST(Metrics, OfSeveralLabelsCountEachLabel) {
  const ModelSpec spec{.classes = 2, .label_kind = LabelKind::kSeveral};
  const std::vector<Example> all = {
      {{1, 1}, {1, 1}}, {{1, -1}, {0, 1}}, {{2, -1}, {1, 0}}, {{-1, -1}, {0, 1}}};
  ExpectScore("accuracy", spec, all, 3, 0.5);
  ExpectScore("micro-f1", spec, all, 3, 6 / 9.0);
  ExpectScore("macro-f1", spec, all, 3, (0.8 + 0.5) / 2);
}

TEST(Metrics, RmseIsInTheLabelsUnits) {
  ExpectScore("rmse", {.classes = 1, .label_kind = LabelKind::kNumber},
              {{{1}, {0}}, {{2}, {2}}, {{0}, {3}}}, 1, 10 * std::sqrt(10 / 3.0));
}

TEST(Metrics, ALinkIsRankedAmongItsOwnNegatives) {
  const ModelSpec spec{.classes = 1, .head = Head::kDot, .label_kind = LabelKind::kSeveral};
  // The ranks are 1, 3 and 1.5.
  const std::vector<Example> all = {{{1}, {1}}, {{0}, {0}}, {{5}, {1}}, {{6}, {0}},
                                    {{7}, {0}}, {{2}, {1}}, {{2}, {0}}};
  ExpectScore("mrr", spec, all, 2, (1 + 1 / 3.0 + 1 / 1.5) / 3);
  ExpectScore("hits@1", spec, all, 2, 1 / 3.0);
  ExpectScore("hits@2", spec, all, 2, 2 / 3.0);
}

}  // namespace
}  // namespace mqgnn
