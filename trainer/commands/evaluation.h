#pragma once

#include "trainer/infer/layerwise.h"
#include "trainer/infer/ranking.h"
#include "trainer/model/task.h"
#include "trainer/parallel/strategies/strategy.h"
#include "trainer/parallel/table/learned_rows.h"
#include "trainer/run/run_options.h"

namespace mqgnn {

// Scores a model that is being trained on the held-out examples. All is collective.
class Evaluation {
 public:
  // What the references refer to must outlive it.
  struct Setup {
    const Job& job;
    const Task& task;
    const Model& model;
    Strategy& strategy;
    LearnedRows& learned;
    const RunOptions& options;
    Metric metric;
    RandomKey key;  // For sampled neighbours.
  };

  explicit Evaluation(Setup setup);

  bool Has(Split split);  // Whether there is anything to score.

  // The weights are those of the setup's model, on the host. Empty fan-outs take all neighbours.
  std::optional<Score> Of(Split split, std::span<const float> weights,
                          const std::vector<int>& fanouts);

  Outcome::Scores BesideBaseline(Split split, const Score& score);

 private:
  const Seeds& SeedsOf(Split split);

  Setup setup_;
  std::array<std::optional<Seeds>, 3> seeds_;  // By split.
  Array<NodeId> by_ordinal_;                   // This and the next are for ranking all nodes.
  LinkRanking ranking_;
};

}  // namespace mqgnn
