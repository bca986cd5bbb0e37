#include "trainer/infer/ranking.h"

#include <cmath>

#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/graph/node_types.h"
#include "trainer/infer/matching.h"

namespace mqgnn {
namespace {

// Adds one source's recall, its NDCG, and 1.
void AddScores(const std::vector<Match>& best, const std::vector<Ordinal>& truth, int64_t k,
               std::span<double> sums) {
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

}  // namespace

std::vector<Ordinal> NodeList::At(Range positions) const {
  std::vector<Ordinal> nodes;
  nodes.reserve(positions.size());
  for (int64_t i = positions.begin; i < positions.end; ++i)
    nodes.push_back(some ? (*some)[i] : Ordinal{range.begin + i});
  return nodes;
}

void NamedEnds::FitTo(const TrainedModel* model) {
  const std::vector<std::string> relations =
      model != nullptr ? model->spec.link_relations : std::vector<std::string>();
  if (model != nullptr && !IsBilinear(model->spec.head)) {
    throw InputError(
        "recommending needs a run of `embed`, or of `train --task link` with --decoder dot, "
        "complex or distmult{}",
        model->spec.timed ? "; --metric ndcg@10 trains such a model" : "");
  }
  if (relations.empty() != relation.empty()) {
    throw InputError("{}", relation.empty()
                               ? "the model's links have relations; name the relation to complete"
                               : "the model's links have no relations; name none");
  }
  if (!relation.empty()) {
    if (!(source_type + target_type).empty())
      throw InputError("a relation says which types are meant; name none");
    number = static_cast<int>(RelationNamed(relations, relation));
    return;
  }
  if (model == nullptr) return;
  if (source_type.empty()) source_type = model->target_types[0];
  if (target_type.empty()) target_type = model->target_types[1];
  if (model->spec.follows_trends() && std::vector{source_type, target_type} != model->target_types)
    throw InputError("this model recommends only from {}", Join(model->target_types, " to "));
}

Ranker::Question Ranker::Question::Of(const GraphInfo& graph, const NamedEnds& ends) {
  Question question{.time = graph.timed() ? AfterAllEvents(graph) : kAlways,
                    .relation = ends.relation,
                    .number = ends.number};
  std::optional<LinkType> links = OnlyLinkType(graph);
  if (!ends.relation.empty()) {
    links.emplace(graph, ends.relation);
  } else if (!links && graph.node_types.size() == 2 && graph.edge_types.size() <= 2 &&
             !graph.edge_types.empty()) {
    links.emplace(graph, graph.edge_types[0].name);
  } else if (!links && graph.node_types.size() > 1 &&
             (ends.source_type.empty() || ends.target_type.empty())) {
    throw InputError(
        "name the types to recommend between, as --source-type and --target-type do; the dataset "
        "has {}",
        Join(graph.node_types, ", "));
  }
  question.source_type = !ends.source_type.empty() ? NodeTypeNamed(graph, ends.source_type)
                         : links                   ? links->source_type
                                                   : 0;
  question.target_type = !ends.target_type.empty() ? NodeTypeNamed(graph, ends.target_type)
                         : links                   ? links->target_type
                                                   : 0;
  return question;
}

Ranker::Ranker(const Job& job, std::span<const NodeId> by_ordinal, const NodeVectors& vectors,
               Question question)
    : job_(job),
      vectors_(vectors),
      question_(std::move(question)),
      links_(question_.relation.empty()
                 ? KnownLinks(job.graph, by_ordinal, {question_.source_type, question_.target_type},
                              question_.time)
                 : KnownLinks(job.graph, by_ordinal, LinkType(job.graph.info(), question_.relation),
                              false)),
      targets_(OrdinalsOfType(job.graph.info(), question_.target_type)),
      may_be_cold_(links_.has_edges() && question_.relation.empty() &&
                   (question_.source_type != question_.target_type ||
                    FeaturesOfType(job.graph.info(), question_.source_type) == nullptr)) {}

std::vector<Ranker::Source> Ranker::Describe(std::span<const Ordinal> sources) const {
  KnownLinks::Lists lists(sources.size());
  links_.AddEdges(sources, lists);
  std::vector<Source> described(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    described[i].has_edges = !lists[i].empty();
    if (question_.relation.empty())
      lists[i].insert(std::ranges::lower_bound(lists[i], sources[i]), sources[i]);
  }
  if (question_.split != Split::kValid && !job_.graph.info().timed())
    links_.AddHeldOut(Split::kValid, sources, lists);
  for (size_t i = 0; i < sources.size(); ++i) described[i].known = std::move(lists[i]);
  return described;
}

Ranker::Matches Ranker::Popular(const KnownLinks::Lists& known, int64_t k) const {
  if (by_popularity_.empty() && !known.empty()) {
    for (const Range some : Chunks(targets_, 1 << 16)) {
      for (int64_t at = some.begin;
           const float count : links_.Popularity(NodeList{some}.At({0, some.size()})))
        by_popularity_.push_back({count, Ordinal{at++}});
    }
    std::sort(by_popularity_.begin(), by_popularity_.end());
  }
  Matches best(known.size());
  for (size_t i = 0; i < known.size(); ++i) {
    for (auto next = by_popularity_.begin();
         next != by_popularity_.end() && std::ssize(best[i]) < k; ++next) {
      if (!std::ranges::binary_search(known[i], next->target)) best[i].push_back(*next);
    }
  }
  return best;
}

Ranker::Matches Ranker::Exactly(Array<float> asked, const KnownLinks::Lists& known, int64_t k,
                                const std::function<void(double)>& show) const {
  if (!OnAnyRank(job_.comm, !known.empty())) return {};
  Matching matching(job_, std::move(asked), known, k);
  vectors_.ForEachWindow(job_, targets_, [&](Range window, MatrixView<const float> rows) {
    matching.Offer(rows, window.begin, [&](int64_t done) {
      const double within =
          static_cast<double>(window.size() * done) / static_cast<double>(known.size());
      if (show)
        show((static_cast<double>(window.begin - targets_.begin) + within) /
             static_cast<double>(targets_.size()));
    });
  });
  return std::move(matching).Finish();
}

Ranker::Matches Ranker::Best(std::vector<Source> sources, std::span<const float> rows,
                             const Search& search, const std::function<void(double)>& show) const {
  const int64_t k = std::min(search.k, targets_.size());
  const int64_t dim = vectors_.dim;
  for (int64_t i = 0; i < std::ssize(sources); ++i)  // Such as a node that the model never saw.
    sources[i].has_vector &= std::ranges::count(rows.subspan(i * dim, dim), 0.0F) < dim;
  Matches best(sources.size());
  // Gives those that are `due` what `find` makes of their vectors and their known targets.
  const auto fill = [&](auto due, auto find) {
    std::vector<int64_t> places;
    KnownLinks::Lists known;
    for (int64_t i = 0; i < std::ssize(sources); ++i) {
      if (!due(i)) continue;
      places.push_back(i);
      known.push_back(sources[i].known);
    }
    Array<float> asked(std::ssize(places) * dim);
    for (int64_t at = 0; at < std::ssize(places); ++at) {
      std::ranges::copy(rows.subspan(places[at] * dim, dim), asked.data() + at * dim);
      if (vectors_.ask) vectors_.ask(asked.span().subspan(at * dim, dim), question_.number, false);
    }
    for (size_t at = 0; std::vector<Match>& found : find(std::move(asked), known))
      best[places[at++]] = std::move(found);
  };
  fill([&](int64_t i) { return IsCold(sources[i]); },
       [&](const Array<float>& /*asked*/, const auto& known) { return Popular(known, k); });
  if (search.index != nullptr) {
    fill([&](int64_t i) { return !IsCold(sources[i]); },
         [&](const Array<float>& asked, const auto& known) {
           return search.index->Search(asked, known, k, search.probes);
         });
  }
  fill([&](int64_t i) { return !IsCold(sources[i]) && std::ssize(best[i]) < k; },
       [&](Array<float> asked, const auto& known) {
         return Exactly(std::move(asked), known, k, search.index == nullptr ? show : nullptr);
       });
  return best;
}

// One half of the sample chooses the number of lists, and the other gives the recall.
Ranker::Search Ranker::Tune(const TargetIndex& index, int64_t k, double share) const {
  constexpr int64_t kSample = 1024;
  constexpr double kWantedRecall = 0.98;
  const NodeList sample =
      SampleOf(OrdinalsOfType(job_.graph.info(), question_.source_type), kSample);
  std::vector<Ordinal> ordinals = sample.At(ShareOf({0, sample.size()}, job_.comm));
  const std::vector<Source> sources = Describe(ordinals);
  const Array<float> rows = vectors_.OfAny(ordinals);
  const Matches exact = Best(sources, rows, {k});
  const auto most = static_cast<int64_t>(share * static_cast<double>(index.lists()));
  for (Search search{k, &index, 1}; search.probes <= most;
       search.probes += CeilDiv(search.probes, 4)) {
    const Matches found = Best(sources, rows, search);
    std::vector<int64_t> counts(4);  // For each half: of those found, and of all.
    for (size_t i = 0; i < sources.size(); ++i) {
      if (IsCold(sources[i]) || exact[i].empty()) continue;
      const int64_t half = 2 * RandomKey::For(Purpose::kSplit, 0).Below(2, Index(ordinals[i]));
      for (const Match match : found[i]) {  // A tie with the last is as good.
        counts[half] += std::ranges::count(exact[i], match.target, &Match::target) > 0 ||
                                match.score >= exact[i].back().score
                            ? 1
                            : 0;
      }
      counts[half + 1] += std::ssize(exact[i]);
    }
    counts = SumOverRanks(job_.comm, counts);
    if (std::min(counts[1], counts[3]) == 0) break;
    if (static_cast<double>(counts[0]) < kWantedRecall * static_cast<double>(counts[1])) continue;
    search.recall = static_cast<double>(counts[2]) / static_cast<double>(counts[3]);
    LogInfo(
        "an index finds {:.1f}% of the best {} in {} of its {}, as measured on a sample; --exact "
        "finds all",
        100 * *search.recall, k, search.probes, FormatCount(index.lists(), "list"));
    return search;
  }
  LogInfo("an index would miss too many of the best targets, so all are scored");
  return {k};
}

RankScoresByHistory Ranker::Rank(const NodeList& all, const Search& search,
                                 const Sink& sink) const {
  const GraphInfo& info = job_.graph.info();
  const int64_t k = std::min(search.k, targets_.size());
  const int64_t source_bytes =
      12 * vectors_.dim + (sink ? 256 : 32) * k + 24 * info.edges() / info.nodes() + 256;
  const int64_t memory = job_.LeastMemory(kResultShare);
  const int64_t most =
      sink ? (int64_t{64} << 20) / job_.comm.size() : INT64_MAX;  // All of it goes to one.
  const int64_t at_once = CeilDiv(std::min(memory, most), source_bytes) * job_.comm.size();
  std::vector<double> sums(6);  // Of the sources with a history, and of the others.
  Progress activity("ranking", all.size());
  for (const Range batch : Chunks(all.size(), at_once)) {
    std::vector<Ordinal> ordinals = all.At(ShareOf(batch, job_.comm));
    KnownLinks::Lists truth(ordinals.size());
    links_.AddHeldOut(question_.split, ordinals, truth);
    if (!sink) {
      size_t kept = 0;
      for (size_t i = 0; i < truth.size(); ++i) {
        if (!truth[i].empty()) ordinals[kept++] = ordinals[i];
      }
      ordinals.resize(kept);
      std::erase_if(truth, [](const std::vector<Ordinal>& links) { return links.empty(); });
    }
    std::vector<Source> sources = Describe(ordinals);
    std::vector<size_t> groups;
    for (size_t i = 0; i < sources.size(); ++i) {
      groups.push_back(sources[i].has_edges ? 0 : 3);
      // One that repeats a known link is never recommended.
      std::erase_if(truth[i], [&](Ordinal target) {
        return std::ranges::binary_search(sources[i].known, target);
      });
    }
    const Array<float> rows = vectors_.dim > 0 ? vectors_.OfAny(ordinals) : Array<float>();
    const auto show = [&](double share) {
      if (job_.comm.rank() == 0) activity.Reach(batch.begin + std::llround(share * batch.size()));
    };
    const Matches best = Best(std::move(sources), rows, search, show);
    show(1);
    for (size_t i = 0; i < best.size(); ++i)
      AddScores(best[i], truth[i], k, std::span(sums).subspan(groups[i]));
    if (sink) sink(ordinals, best);
  }
  sums = SumOverRanks(job_.comm, sums);
  const auto means = [](double recall, double ndcg, double count) {
    return RankScores{recall / std::max(1.0, count), ndcg / std::max(1.0, count),
                      std::llround(count)};
  };
  return {means(sums[0] + sums[3], sums[1] + sums[4], sums[2] + sums[5]),
          means(sums[0], sums[1], sums[2]), means(sums[3], sums[4], sums[5])};
}

NodeList Ranker::SampleOf(Range ordinals, std::optional<int64_t> count) {
  if (!count || *count >= ordinals.size()) return {ordinals};
  const Permutation order(ordinals.size(), RandomKey::For(Purpose::kEvaluation, 0));
  std::vector<Ordinal> some(*count);
  for (int64_t i = 0; i < *count; ++i) some[i] = Ordinal{ordinals.begin + order(i)};
  std::ranges::sort(some);
  return {ordinals, std::move(some)};
}

}  // namespace mqgnn
