#include "trainer/commands/evaluation.h"

#include "common/base/memory_pool.h"
#include "common/graph/scan.h"

namespace mqgnn {

Evaluation::Evaluation(Setup setup)
    : setup_(std::move(setup)),
      by_ordinal_(setup_.metric.ranks_all() ? NodesByOrdinal(setup_.job.graph) : Array<NodeId>()),
      ranking_(setup_.job, by_ordinal_, setup_.metric, setup_.options.eval_users) {}

const Seeds& Evaluation::SeedsOf(Split split) {
  std::optional<Seeds>& seeds = seeds_[Index(split)];
  if (!seeds) seeds = setup_.task.HeldOut(split, setup_.metric);
  return *seeds;
}

bool Evaluation::Has(Split split) {
  if (setup_.options.no_eval) return false;
  return (setup_.metric.ranks_all() ? CountHeldOut(setup_.job, split)
                                    : SeedsOf(split).global_count) > 0;
}

std::optional<Score> Evaluation::Of(Split split, std::span<const float> weights,
                                    const std::vector<int>& fanouts) {
  const auto& [job, task, model, strategy, learned, options, metric, key] = setup_;
  LimitIdleMemory(job.memory.Of(kIdleShare));
  InferenceOptions inference{fanouts, key, job.memory.Of(kEvaluationShare)};
  if (learned.lender() != nullptr)
    inference.learned = std::bind_front(&LearnedRows::Fetch, &learned);
  if (metric.ranks_all()) {
    const auto vectors = [&](std::span<const Ordinal> nodes) {
      Array<float> rows =
          InferRows(job.graph, model, weights, NodesOf(by_ordinal_, nodes), inference);
      learned.Serve();
      return rows;
    };
    const std::optional<RankScores> scores = ranking_.Rank(split, {model.spec().hidden, vectors});
    return scores ? std::optional(ranking_.ScoreOf(*scores)) : std::nullopt;
  }
  const Seeds& seeds = SeedsOf(split);
  Scorer scorer(metric, model.spec(), seeds, model.calibration().label_scale,
                job.memory.Of(kResultShare));
  const LogitSink score = [&](Range examples, MatrixView<const float> outputs) {
    for (int64_t i = 0; i < outputs.rows; ++i)
      scorer.Add(examples.begin + i, std::span(outputs.row(i), outputs.columns));
  };
  const std::optional<std::vector<float>> rows = strategy.LastRows(weights, seeds.nodes);
  return scorer.Run(job.comm, [&] {
    if (rows) return OutputsFromRows(model, weights, seeds, *rows, inference.memory, score);
    InferOutputs(job.graph, model, weights, seeds, inference, score);
    learned.Serve();
  });
}

Outcome::Scores Evaluation::BesideBaseline(Split split, const Score& score) {
  if (setup_.metric.ranks_all()) return ranking_.BesidePopularity(split, score);
  const Seeds& seeds = SeedsOf(split);
  return {IfDefined(setup_.metric.ValueOf(score)),
          IfDefined(setup_.task.BaselineScore(seeds, setup_.metric)), seeds.global_count};
}

}  // namespace mqgnn
