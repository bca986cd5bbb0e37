#include "partition/methods/presample.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "common/base/log.h"
#include "common/graph/draw.h"
#include "partition/edge_sorter.h"
#include "partition/large_table.h"

namespace mqgnn {
namespace {

// A bit for each of some consecutive steps.
using StepSet = uint64_t;
constexpr int64_t kStepsAtOnce = 64;

constexpr int64_t kLeastEpochs = 3;
constexpr int64_t kLeastSteps = 128;
// Multiplying a row takes about as long as drawing and summing this many edges.
constexpr int64_t kEdgesPerRow = 32;
// So that what no batch reached still stays with its neighbours.
constexpr float kUndrawnWeight = 0.5;

class Rehearsal {
 public:
  Rehearsal(const PartitionProblem& problem, const SampledJob& job)
      : problem_(problem),
        job_(job),
        graph_(problem.stored),
        key_(RandomKey::For(Purpose::kPartition, problem.seed).With(-1)),
        trains_(std::ranges::count(problem.splits, Index(Split::kTrain))),
        work_(graph_.nodes()),
        draws_(problem.workspace.folder) {}

  Presample Run() {
    const int64_t epochs =
        job_.epochs.value_or(std::max(kLeastEpochs, CeilDiv(kLeastSteps, per_epoch())));
    const int64_t steps = epochs * per_epoch();
    LogInfo("pre-sampling {}, with a fan-out of {} and a batch of {}", FormatCount(steps, "step"),
            Join(job_.fanout, ","), FormatCount(job_.batch_size));
    for (int64_t first = 0; first < steps; first += kStepsAtOnce) {
      std::vector<StepSet> frontier = Seeds({first, std::min(steps, first + kStepsAtOnce)});
      for (int hop = 0; hop < std::ssize(job_.fanout); ++hop) {
        frontier = Hop(frontier, job_.fanout[hop], key_.With(first).With(hop),
                       Format("pre-sampling from step {}, hop {}", first + 1, hop + 1));
      }
    }
    return {std::move(work_), Weigh()};
  }

 private:
  // Where there are no training nodes, as for links, any node may be a seed.
  int64_t seeds() const { return trains_ > 0 ? trains_ : graph_.nodes(); }
  int64_t per_epoch() const { return CeilDiv(seeds(), job_.batch_size); }

  std::vector<StepSet> Seeds(Range steps) const {
    std::vector<StepSet> frontier(graph_.nodes());
    for (int64_t epoch = steps.begin / per_epoch(); epoch * per_epoch() < steps.end; ++epoch) {
      const Permutation shuffle(seeds(), key_.With(-1).With(epoch));
      for (int64_t node = 0, index = 0; node < graph_.nodes(); ++node) {
        if (trains_ > 0 && problem_.splits[node] != Index(Split::kTrain)) continue;
        const int64_t step = epoch * per_epoch() + shuffle(index++) / job_.batch_size;
        if (step >= steps.begin && step < steps.end)
          frontier[node] |= StepSet{1} << (step - steps.begin);
      }
    }
    return frontier;
  }

  std::vector<StepSet> Hop(const std::vector<StepSet>& frontier, int fanout, RandomKey key,
                           const std::string& activity) {
    std::vector<StepSet> next = LargeTable<StepSet>(graph_.nodes());
    std::ranges::copy(frontier, next.begin());
    std::vector<float> counts;
    graph_.Scan(activity, [&](const ListBlock& block) {
      ReadDraws(block, counts);
      for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
        work_[node] += kEdgesPerRow * std::popcount(frontier[node]);
        // Each edge type is drawn on its own.
        for (auto [begin, end] = block.span(node); begin < end && frontier[node] != 0;) {
          int64_t past = block.types.empty() ? end : begin + 1;
          while (past < end && block.types[past] == block.types[begin]) ++past;
          Draw(frontier[node], past - begin, fanout,
               key.With(node).With(begin - block.span(node).begin),
               [&](StepSet step, int64_t edge) {
                 next[block.neighbors[begin + edge]] |= step;
                 ++counts[begin + edge];
                 ++work_[node];
               });
          begin = past;
        }
      }
      draws_.WriteAt(graph_.offsets[block.nodes.begin] * int64_t{sizeof(float)},
                     std::as_bytes(std::span(counts)));
    });
    return next;
  }

  template <class Visit>
  void Draw(StepSet steps, int64_t degree, int fanout, RandomKey key, Visit visit) {
    chosen_.resize(fanout < 0 ? degree : std::min<int64_t>(fanout, degree));
    std::iota(chosen_.begin(), chosen_.end(), 0);
    for (; steps != 0; steps &= steps - 1) {
      const int step = std::countr_zero(steps);
      if (std::ssize(chosen_) < degree) DrawSubset(degree, key.With(step), chosen_);
      for (const int64_t edge : chosen_) visit(StepSet{1} << step, edge);
    }
  }

  void ReadDraws(const ListBlock& block, std::vector<float>& counts) {
    counts.resize(block.neighbors.size());
    draws_.Read<float>(graph_.offsets[block.nodes.begin], counts);
  }

  Adjacency Weigh() {
    const auto scan = [&](const EdgeVisitor& visit) {
      std::vector<float> weights;
      graph_.Scan("weighing edges", [&](const ListBlock& block) {
        ReadDraws(block, weights);
        for (float& weight : weights) weight += kUndrawnWeight;
        visit(block.Edges(), weights);
      });
    };
    const std::array sets = {
        EdgeSet{.scan = scan, .count = graph_.edges(), .weighted = true, .reverse_type = 0}};
    return SortEdges(sets, {.nodes = graph_.nodes(), .repeats = Repeats::kSum}, problem_.workspace)
        .adjacency;
  }

  const PartitionProblem& problem_;
  const SampledJob& job_;
  const Adjacency& graph_;
  RandomKey key_;
  int64_t trains_;
  std::vector<int64_t> work_;
  Spool draws_;  // A float for each stored edge.
  std::vector<int64_t> chosen_;
};

}  // namespace

Presample RunPresample(const PartitionProblem& problem, const SampledJob& job) {
  return Rehearsal(problem, job).Run();
}

}  // namespace mqgnn
