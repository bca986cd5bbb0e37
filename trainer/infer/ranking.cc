#include "trainer/infer/ranking.h"

#include <cmath>

#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/graph/held_out_links.h"
#include "common/graph/node_types.h"
#include "trainer/data/tasks/links.h"
#include "trainer/infer/known_links.h"
#include "trainer/infer/matching.h"

namespace mqgnn {
namespace {

// Adds one source's recall, its NDCG, and 1.
void AddScores(const std::vector<Match>& best, const std::vector<Ordinal>& truth, int64_t k,
               std::vector<double>& sums) {
  if (truth.empty()) return;
  double gain = 0;
  double ideal = 0;
  for (int64_t place = 0; place < k; ++place) {
    const double worth = 1 / std::log2(static_cast<double>(place) + 2);
    const bool hit =
        place < std::ssize(best) && std::ranges::binary_search(truth, best[place].target);
    sums[0] += hit ? 1 / static_cast<double>(truth.size()) : 0;
    gain += hit ? worth : 0;
    ideal += place < std::ssize(truth) ? worth : 0;
  }
  sums[1] += gain / ideal;
  sums[2] += 1;
}

int64_t AffordableSample(const Job& job, Split split) {
  constexpr double kMostPairs = 1e10;
  constexpr double kLeastSources = 10'000;  // A recall's standard error is then below 0.005.
  const LinkType links(job.graph.info());
  const int64_t nodes = OrdinalsOfType(job.graph.info(), links.source_type).size();
  const int64_t targets = OrdinalsOfType(job.graph.info(), links.target_type).size();
  // Only a source that has such a link is ranked.
  const int64_t ranked = std::min(nodes, CountHeldOut(job, split));
  const double share = std::max(kLeastSources, kMostPairs / static_cast<double>(targets)) /
                       static_cast<double>(ranked);
  if (share >= 1) return nodes;
  const int64_t sample = std::llround(share * static_cast<double>(nodes));
  LogInfo("the {} links are scored for a fixed sample of {} among {}; --eval-users sets its size",
          kSplitNames[Index(split)], FormatCount(sample), FormatCount(nodes, "source"));
  return sample;
}

}  // namespace

int64_t CountHeldOut(const Job& job, Split split) {
  constexpr int64_t kAtOnce = int64_t{1} << 14;
  const std::string_view column = kLinkColumns[Index(split)];
  if (job.graph.info().FindColumn(column) == nullptr) return 0;
  int64_t bytes = 0;
  for (const Range ids : job.OwnIds(LinkType(job.graph.info()).target_type)) {
    for (const Range some : Chunks(ids, kAtOnce))
      bytes += job.graph.Read(NodesIn(some), column).data.size();
  }
  return SumOverRanks(job.comm, std::vector{bytes / int64_t{sizeof(Ordinal)}})[0];
}

std::vector<Ordinal> NodeList::At(Range positions) const {
  std::vector<Ordinal> nodes;
  nodes.reserve(positions.size());
  for (int64_t i = positions.begin; i < positions.end; ++i)
    nodes.push_back(some ? (*some)[i] : Ordinal{range.begin + i});
  return nodes;
}

std::vector<std::vector<Match>> Ranker::Best(const Question& question,
                                             std::span<const Ordinal> sources,
                                             const std::function<void(double)>& show) const {
  const KnownLinks links(job_.graph, by_ordinal_, {question.source_type, question.target_type},
                         sources);
  KnownLinks::Lists known;
  for (const Ordinal source : sources) known.push_back({source});
  links.AddEdges(known);
  if (question.split != Split::kValid) links.AddHeldOut(Split::kValid, known);

  const int64_t dim = vectors_.dim;
  Matching matching(job_, vectors_.of(sources), std::exchange(known, {}), question.k);
  const NodeList targets{OrdinalsOfType(job_.graph.info(), question.target_type)};
  const int64_t memory = job_.LeastMemory(kResultShare);
  constexpr int64_t kStep = 512;  // So that the host's tiles do not depend on the memory.
  const int64_t at_once = std::clamp<int64_t>(memory / (32 * dim + 256) / kStep, 1, 256) * kStep;
  for (const Range window : Chunks(targets.size(), at_once)) {
    const Array<float> share = vectors_.of(targets.At(ShareOf(window, job_.comm)));
    const std::vector<float> all = GatherAll(job_.comm, std::vector(share.begin(), share.end()));
    matching.Offer({all.data(), window.size(), dim}, targets.range.begin + window.begin,
                   [&](int64_t done) {
                     show((static_cast<double>(window.begin) +
                           static_cast<double>(window.size() * done) / sources.size()) /
                          targets.size());
                   });
  }
  return std::move(matching).Finish();
}

RankScores Ranker::Rank(const Question& question, const Sink& sink) const {
  const GraphInfo& info = job_.graph.info();
  const int64_t k = std::min(question.k, OrdinalsOfType(info, question.target_type).size());
  const int64_t source_bytes =
      8 * vectors_.dim + (sink ? 256 : 32) * k + 16 * info.edges() / info.nodes() + 256;
  const int64_t memory = job_.LeastMemory(kResultShare);
  const int64_t most =
      sink ? (int64_t{64} << 20) / job_.comm.size() : INT64_MAX;  // All of it goes to one.
  const int64_t at_once = CeilDiv(std::min(memory, most), source_bytes) * job_.comm.size();
  std::vector<double> sums(3);
  Progress activity("ranking", question.sources.size());
  for (const Range batch : Chunks(question.sources.size(), at_once)) {
    std::vector<Ordinal> sources = question.sources.At(ShareOf(batch, job_.comm));
    KnownLinks::Lists truth(sources.size());
    KnownLinks(job_.graph, by_ordinal_, {question.source_type, question.target_type}, sources)
        .AddHeldOut(question.split, truth);
    if (!sink) {
      size_t kept = 0;
      for (size_t i = 0; i < truth.size(); ++i) {
        if (!truth[i].empty()) sources[kept++] = sources[i];
      }
      sources.resize(kept);
      std::erase_if(truth, [](const std::vector<Ordinal>& links) { return links.empty(); });
    }
    const std::vector<std::vector<Match>> best = Best(question, sources, [&](double share) {
      if (job_.comm.rank() == 0) activity.Reach(batch.begin + std::llround(share * batch.size()));
    });
    for (size_t i = 0; i < best.size(); ++i) AddScores(best[i], truth[i], k, sums);
    if (sink) sink(sources, best);
  }
  sums = SumOverRanks(job_.comm, sums);
  return {sums[0] / std::max(1.0, sums[2]), sums[1] / std::max(1.0, sums[2]),
          std::llround(sums[2])};
}

NodeList Ranker::SampleOf(Range ordinals, std::optional<int64_t> count) {
  if (!count || *count >= ordinals.size()) return {ordinals};
  const Permutation order(ordinals.size(), RandomKey::For(Purpose::kEvaluation, 0));
  std::vector<Ordinal> some(*count);
  for (int64_t i = 0; i < *count; ++i) some[i] = Ordinal{ordinals.begin + order(i)};
  std::ranges::sort(some);
  return {ordinals, std::move(some)};
}

std::optional<RankScores> LinkRanking::Rank(Split split, const NodeVectors& vectors) {
  std::optional<int64_t>& sample = samples_[Index(split)];
  if (!sample) sample = AffordableSample(job_, split);
  const LinkType links(job_.graph.info());
  const NodeList sources =
      Ranker::SampleOf(OrdinalsOfType(job_.graph.info(), links.source_type), sample);
  const RankScores scores =
      Ranker(job_, by_ordinal_, vectors)
          .Rank({links.source_type, links.target_type, metric_.top, sources, split}, nullptr);
  if (scores.sources > 0) return scores;
  LogWarning("no node of the sample has a {} link, so there is no score; raise --eval-users",
             kSplitNames[Index(split)]);
  return std::nullopt;
}

Outcome::Scores LinkRanking::BesidePopularity(Split split, const Score& score) {
  // A source's own count is positive, and so leaves the order of its targets alone.
  const auto counts = [this](std::span<const Ordinal> ordinals) {
    return PopularityOf(job_.graph, NodesOf(by_ordinal_, ordinals));
  };
  const RankScores popular = Rank(split, {1, counts}).value_or(RankScores());
  return {score.metric, ScoreOf(popular).metric, popular.sources};
}

std::vector<NodeId> NodesOf(std::span<const NodeId> by_ordinal, std::span<const Ordinal> ordinals) {
  std::vector<NodeId> nodes(ordinals.size());
  std::ranges::transform(ordinals, nodes.begin(),
                         [&](Ordinal at) { return by_ordinal[Index(at)]; });
  return nodes;
}

}  // namespace mqgnn
