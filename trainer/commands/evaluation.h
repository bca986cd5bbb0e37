#pragma once

#include "trainer/explain/details.h"
#include "trainer/infer/link_ranking.h"
#include "trainer/infer/shared_layers.h"
#include "trainer/model/task.h"
#include "trainer/parallel/strategies/strategy.h"
#include "trainer/parallel/table/learned_rows.h"
#include "trainer/run/train_options.h"

namespace mqgnn {

// Scores a model on the held-out examples. All is collective. The weights are
// those of the setup's model, on the host.
class Evaluation {
 public:
  // What the references refer to must outlive it.
  struct Setup {
    Job& job;
    const Task& task;
    const Model& model;
    LearnedRows& learned;
    const TrainOptions& options;
    Metric metric;
    bool validates = true;
  };

  // It takes what it keeps between validations off the job's memory.
  explicit Evaluation(Setup setup);

  // The user's, with how to validate filled in.
  const RunOptions& schedule() const { return schedule_; }

  bool Has(Split split);  // Whether there is anything to score.

  std::optional<Score> Validate(Strategy& strategy, std::span<const float> weights);
  // With all neighbours. No validation may follow. Only a full batch needs its strategy.
  std::vector<std::optional<Score>> Exactly(std::span<const Split> splits, Strategy* strategy,
                                            std::span<const float> weights);
  // After that, on the first rank: the Details of the last split as JSON, if the task has any.
  const std::string& details() const { return details_; }

  Outcome::Scores BesideBaseline(Split split, const Score& score);

 private:
  const Seeds& SeedsOf(Split split);
  void Schedule();
  // Null if the strategy evaluates by itself, or the layers depend on the time.
  std::unique_ptr<SharedLayers> Plan(std::span<const Split> splits, const std::vector<int>& fanouts,
                                     const Strategy* strategy);
  std::optional<Score> ScoreOf(Split split, Strategy* strategy, SharedLayers* layers,
                               std::span<const float> weights, Details* details = nullptr);

  Setup setup_;
  RunOptions schedule_;
  std::array<std::optional<Seeds>, 3> seeds_;  // By split.
  Array<NodeId> by_ordinal_;                   // This and the next are for ranking all nodes.
  LinkRanking ranking_;
  int64_t kept_bytes_ = 0;
  std::vector<int> fanouts_;  // Of the latest plan.
  std::unique_ptr<SharedLayers> validation_;
  std::string details_;
};

}  // namespace mqgnn
