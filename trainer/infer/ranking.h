#pragma once

#include <functional>
#include <optional>

#include "common/kernels/best_matches.h"
#include "trainer/job/job.h"
#include "trainer/model/metrics.h"
#include "trainer/run/outcome.h"

namespace mqgnn {

// Where vectors come from. `of` is a collective, whose nodes may differ by rank.
struct NodeVectors {
  int64_t dim = 0;
  std::function<Array<float>(std::span<const Ordinal>)> of;
};

std::vector<NodeId> NodesOf(std::span<const NodeId> by_ordinal, std::span<const Ordinal> ordinals);

// Means over the sources that have held-out links.
struct RankScores {
  double recall = 0;
  double ndcg = 0;
  int64_t sources = 0;
};

// A collective: the entries in the nodes' lists of that split's links.
int64_t CountHeldOut(const Job& job, Split split);

// All nodes of a range, or some of it in any order, with repeats.
struct NodeList {
  Range range;
  std::optional<std::vector<Ordinal>> some;

  int64_t size() const { return some ? std::ssize(*some) : range.size(); }
  std::vector<Ordinal> At(Range positions) const;
};

// Finds each source's best targets, by the dot product of their vectors, among all nodes of a type.
// It leaves out the source itself, and the targets that an edge or a validation link joins it to.
// Memory follows the job's budget, and not the number of sources or targets. All is collective.
class Ranker {
 public:
  struct Question {
    int source_type = 0;
    int target_type = 0;
    int64_t k = 1;
    NodeList sources;
    Split split = Split::kTest;  // That is scored. Its own links are not left out.
  };
  // One rank's share of some consecutive sources, each with up to k matches, best first.
  using Sink = std::function<void(std::span<const Ordinal>, std::span<const std::vector<Match>>)>;

  // The arguments must outlive it.
  Ranker(const Job& job, std::span<const NodeId> by_ordinal, const NodeVectors& vectors)
      : job_(job), by_ordinal_(by_ordinal), vectors_(vectors) {}

  // Without a sink, it ranks only the sources that it scores.
  RankScores Rank(const Question& question, const Sink& sink) const;

  static NodeList SampleOf(Range ordinals, std::optional<int64_t> count);

 private:
  std::vector<std::vector<Match>> Best(const Question& question, std::span<const Ordinal> sources,
                                       const std::function<void(double share)>& show) const;

  const Job& job_;
  std::span<const NodeId> by_ordinal_;
  const NodeVectors& vectors_;
};

// Recall@K or NDCG@K on the held-out links, for `train` and `embed`. All is collective.
class LinkRanking {
 public:
  // It scores a keyed `sample` of the nodes of the sources' type. By default that is so many that
  // the time grows with the graph, and not with its square. The job and the list must outlive it.
  LinkRanking(const Job& job, std::span<const NodeId> by_ordinal, Metric metric,
              std::optional<int64_t> sample)
      : job_(job),
        by_ordinal_(by_ordinal),
        metric_(std::move(metric)),
        samples_{sample, sample, sample} {}

  // Nothing, with a warning, if no source of the sample has such a link.
  std::optional<RankScores> Rank(Split split, const NodeVectors& vectors);
  Score ScoreOf(const RankScores& scores) const {
    return {metric_.kind == Metric::Kind::kNdcg ? scores.ndcg : scores.recall};
  }
  Outcome::Scores BesidePopularity(Split split, const Score& score);

 private:
  const Job& job_;
  std::span<const NodeId> by_ordinal_;
  Metric metric_;
  std::array<std::optional<int64_t>, 3> samples_;  // By split.
};

}  // namespace mqgnn
