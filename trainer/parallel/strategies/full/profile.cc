
#include <numeric>

#include "common/base/log.h"
#include "common/comm/staged_communicator.h"
#include "common/graph/scan.h"
#include "trainer/parallel/exchange/mapping.h"
#include "trainer/parallel/strategies/full/layout.h"
#include "trainer/parallel/strategies/step_runner.h"

namespace mqgnn {
namespace {

constexpr int kAdvisedPerRank = 4;
constexpr int kMostPerRank = 16;
constexpr int kTimedPasses = 4;  // The first also takes the memory.

// Each has the rank that is to time it.
std::vector<Subgraph> ListSubgraphs(const Job& job) {
  const GraphInfo& info = job.graph.info();
  const int ranks = job.comm.size();
  if (info.num_parts() <= kMostPerRank * ranks) return ShareParts(info, job.homes, ranks);
  std::vector<Subgraph> subgraphs;
  for (int i = 0; i < kMostPerRank * ranks; ++i) {
    const auto [first, end] = EvenShare(info.num_parts(), int64_t{kMostPerRank} * ranks, i);
    const PartRanges& parts = job.graph.ranges();
    subgraphs.push_back({{parts.range(first).begin, parts.range(end - 1).end}, i / kMostPerRank});
  }
  return subgraphs;
}

class Profiler {
 public:
  explicit Profiler(const StrategySetup& setup)
      : job_(setup.job),
        model_(setup.model),
        stream_(job_.gradients().stream()),
        alone_(MakeLoneCommunicator()),
        on_device_(MakeStagedCommunicator(*alone_, stream_)),
        weights_(Upload<float>(stream_, model_.spec().InitialWeights(RandomKey::For(
                                            Purpose::kWeights, setup.sampling.seed)))),
        results_(stream_.device().Allocate<float>(weights_.size() + 1)),
        runner_(model_, *on_device_, setup.mode) {}

  // The subgraph is taken alone: each of its halo rows is stood in for by one of its own.
  double Time(Range ids, int64_t piece_rows) {
    const auto fold = [&](std::span<const NodeId> wanted, std::span<Row> rows) {
      for (size_t i = 0; i < wanted.size(); ++i) {
        const int64_t row = (Index(wanted[i]) - ids.begin) % ids.size();
        rows[i] = static_cast<Row>(row < 0 ? row + ids.size() : row);
      }
      return ids.size();
    };
    const int pieces = static_cast<int>(CeilDiv(ids.size(), piece_rows));
    const std::shared_ptr<StepPlan> plan =
        LayOutNodes(job_, model_, NodesIn(ids), {.writers = pieces, .number = fold});
    double least = INFINITY;
    for (int pass = 0; pass < kTimedPasses; ++pass) {
      const StepWork work = TimeOnCore(stream_, [&] {
        return runner_.Train(plan, {}, weights_, {results_.span().subspan(1), results_.data()});
      });
      stream_.Finish();
      least = std::min(least, work.BusySeconds());
    }
    return least;
  }

 private:
  const Job& job_;
  const Model& model_;
  Stream& stream_;
  std::unique_ptr<Communicator> alone_;
  std::unique_ptr<Communicator> on_device_;
  Array<float> weights_;
  Array<float> results_;
  StepRunner runner_;
};

void CountSharedRows(const DistGraph& graph, const Owners& owners, int subgraph, Range ids,
                     std::vector<SharedRows>& shared) {
  std::vector<NodeId> halo;
  ScanNeighbors(graph, ids, {}, [&](auto, const Neighbors& all) {
    const size_t known = halo.size();
    std::ranges::copy_if(all.sources, std::back_inserter(halo), [&](NodeId source) {
      return Index(source) < ids.begin || Index(source) >= ids.end;
    });
    std::sort(halo.begin() + known, halo.end());
    std::ranges::inplace_merge(halo, halo.begin() + known);
    halo.erase(std::ranges::unique(halo).begin(), halo.end());
  });
  for (const NodeId node : halo) {
    const int from = owners.SubgraphOf(node);
    if (shared.empty() || shared.back().from != from || shared.back().to != subgraph)
      shared.push_back({from, subgraph});
    ++shared.back().rows;
  }
}

}  // namespace

std::vector<Subgraph> ChooseSubgraphs(const StrategySetup& setup, int64_t piece_rows) {
  const Job& job = setup.job;
  const int ranks = job.comm.size();
  std::vector<Subgraph> subgraphs = ListSubgraphs(job);
  if (ranks == 1 || !setup.strategy.measures) return subgraphs;
  if (const int parts = job.graph.info().num_parts(); parts < kAdvisedPerRank * ranks) {
    LogInfo("the dataset has {}; if the ranks' loads turn out uneven, partition it with --parts {}",
            FormatCount(parts, "part"), kAdvisedPerRank * ranks);
  }
  if (std::ssize(subgraphs) <= ranks) return subgraphs;

  const Owners timers(subgraphs, ranks);
  std::vector<double> seconds(subgraphs.size());
  std::vector<SharedRows> shared;
  Profiler profiler(setup);
  for (int i = 0; i < std::ssize(subgraphs); ++i) {
    if (subgraphs[i].rank != job.comm.rank()) continue;
    seconds[i] = profiler.Time(subgraphs[i].ids, piece_rows);
    CountSharedRows(job.graph, timers, i, subgraphs[i].ids, shared);
  }
  seconds = SumOverRanks(job.comm, seconds);
  shared = GatherAll(job.comm, shared);
  // One rank decides, since processors may round differently.
  std::vector<int> chosen = job.comm.rank() == 0 ? MapSubgraphs(seconds, shared, ranks)
                                                 : std::vector<int>(subgraphs.size());
  Broadcast(job.comm, chosen);

  std::vector<double> totals(ranks);
  for (size_t i = 0; i < subgraphs.size(); ++i) totals[subgraphs[i].rank = chosen[i]] += seconds[i];
  LogInfo("timed {}; the busiest rank gets {:.2f} times the mean load",
          FormatCount(std::ssize(subgraphs), "subgraph"),
          std::ranges::max(totals) * ranks / std::reduce(totals.begin(), totals.end()));
  return subgraphs;
}

}  // namespace mqgnn
