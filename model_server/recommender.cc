#include "model_server/recommender.h"

#include "common/base/chunks.h"
#include "common/base/log.h"
#include "common/graph/node_types.h"
#include "model_server/deployment.h"
#include "trainer/infer/in_time.h"

namespace mqgnn {
namespace {

constexpr double kMostScanned = 1.0 / 8;  // Of an index's lists.

}  // namespace

Recommender::Recommender(const Deployment& deployment, const Job& job, bool exact)
    : deployment_(deployment), job_(job), exact_(exact), room_(job.memory.left() / 3) {}

Array<float> Recommender::VectorsOf(std::span<const Ordinal> nodes) const {
  const Model* model = deployment_.model();
  if (Script* script = deployment_.script()) {
    const Seeds seeds = SeedsOfNodes(NodesOf(by_ordinal_, nodes), {});
    return script->Compute(deployment_.version(), job_.graph, std::array{&seeds}, true,
                           deployment_.trained()->spec.hidden);
  }
  if (model == nullptr) return deployment_.embedding()->vectors(nodes, {});
  const std::span<const float> weights = deployment_.trained()->weights;
  const InferenceOptions options{.key = RandomKey::For(Purpose::kEvaluation, 0),
                                 .memory = job_.memory.Of(kResultShare)};
  if (!model->spec().timed)
    return InferRows(job_.graph, *model, weights, NodesOf(by_ordinal_, nodes), options);
  return InferenceInTime(job_.graph, *model, options)
      .Vectors(NodesOf(by_ordinal_, nodes), AfterAllEvents(job_.graph.info()), HostStream(),
               weights, job_.resources.threads);
}

const Recommender::Targets& Recommender::TargetsOf(int type) {
  if (targets_.contains(type)) return *targets_[type];
  const Model* model = deployment_.model();
  const Range all = OrdinalsOfType(job_.graph.info(), type);
  const int64_t dim = deployment_.trained() != nullptr ? deployment_.trained()->spec.vector_width()
                                                       : deployment_.embedding()->dim;
  const int64_t bytes = all.size() * 4 * dim;
  if (bytes > room_) {
    throw InputError(
        "recommending keeps the targets' vectors, which take {}, in a third of --memory; raise "
        "that",
        FormatBytes(bytes));
  }
  if (by_ordinal_.empty()) by_ordinal_ = NodesByOrdinal(job_.graph);
  auto made = std::make_unique<Targets>(Array<float>(all.size() * dim));
  // Layers on the graph share work among all targets.
  for (const Range some :
       Chunks(all.size(), model != nullptr && model->spec().kind().reads_edges ? 1 << 22 : 1 << 14))
    std::ranges::copy(VectorsOf(NodeList{all}.At(some)), &made->table[some.begin * dim]);
  if (!AllFinite(made->table)) throw Error("the model's vectors are not finite");
  made->vectors = {dim, std::bind_front(&Recommender::VectorsOf, this),
                   model != nullptr ? AskingOf(*model, deployment_.trained()->weights) : nullptr,
                   made->table.data()};
  LogInfo("keeping the vectors of {} for recommending", FormatCount(all.size(), "node"));
  if (!exact_ && TargetIndex::Suits(all, dim, room_ - bytes))
    made->index.emplace(job_, made->vectors, all);
  room_ -= bytes * (made->index ? 3 : 1);
  return *(targets_[type] = std::move(made));
}

Ranker::Search Recommender::SearchOf(const Ranker::Question& question, int64_t k) {
  const Targets& targets = TargetsOf(question.target_type);
  if (!asked_.contains(question)) {
    Asked made{{job_, by_ordinal_, targets.vectors, question}};
    const NodeList sources{OrdinalsOfType(job_.graph.info(), question.source_type)};
    if (made.ranker.links().reads_all_targets())
      made.sources = made.ranker.Describe(sources.At({0, sources.size()}));
    asked_.emplace(question, std::move(made));
  }
  if (!targets.index) return {k};
  Asked& asked = asked_.at(question);
  const int64_t most = k <= 10 ? 10 : k <= 100 ? 100 : 1000;
  if (!asked.searches.contains(most))
    asked.searches.emplace(most, asked.ranker.Tune(*targets.index, most, kMostScanned));
  Ranker::Search search = asked.searches[most];
  search.k = k;
  return search;
}

std::vector<Ranker::Source> Recommender::SourcesOf(const Recommendations& query) const {
  const Asked& asked = asked_.at(query.question);
  const GraphInfo& info = job_.graph.info();
  const auto is_old = [&](NodeId node) { return job_.graph.ranges().Contains(node); };
  std::vector<NodeId> old;
  std::ranges::copy_if(query.sources, std::back_inserter(old), is_old);
  const Rows read = job_.graph.Read(old, kOrdinalColumn);
  std::vector<Ranker::Source> stored;
  if (asked.sources.empty()) stored = asked.ranker.Describe(read.As<Ordinal>());
  for (size_t i = 0; i < old.size() && !asked.sources.empty(); ++i)
    stored.push_back(asked.sources[Index(read.As<Ordinal>()[i]) -
                                   OrdinalsOfType(info, query.question.source_type).begin]);
  std::multimap<NodeId, NodeId> added;
  for (const NewEdge& edge : query.edges) {
    if (edge.time >= query.time) continue;
    if (asked.ranker.links().HasType(edge.type)) added.emplace(edge.source, edge.target);
    if (const auto reverse = ReverseOf(info, edge.type);
        reverse && asked.ranker.links().HasType(*reverse))
      added.emplace(edge.target, edge.source);
  }
  std::vector<Ranker::Source> sources;
  for (auto next = stored.begin(); const NodeId node : query.sources) {
    Ranker::Source& source =
        sources.emplace_back(is_old(node) ? std::move(*next++) : Ranker::Source());
    std::vector<NodeId> targets;
    for (auto [each, end] = added.equal_range(node); each != end; ++each) {
      source.has_edges = true;
      if (is_old(each->second)) targets.push_back(each->second);
    }
    if (targets.empty()) continue;
    std::ranges::copy(job_.graph.Read(targets, kOrdinalColumn).As<Ordinal>(),
                      std::back_inserter(source.known));
    std::ranges::sort(source.known);
  }
  return sources;
}

void Recommender::Answer(std::span<Recommendations* const> queries,
                         std::span<const Array<float>> rows) {
  const Ranker::Question& question = queries[0]->question;
  const Ranker::Search search = SearchOf(question, queries[0]->k);
  std::vector<Ranker::Source> sources;
  std::vector<float> vectors;
  for (size_t i = 0; i < queries.size(); ++i) {
    for (Ranker::Source& source : SourcesOf(*queries[i])) {
      source.has_vector = !rows[i].empty();
      sources.push_back(std::move(source));
    }
    vectors.insert(vectors.end(), rows[i].begin(), rows[i].end());
    vectors.resize(sources.size() * TargetsOf(question.target_type).vectors.dim);
  }
  if (!AllFinite(vectors)) throw Error("the model's vectors are not finite");
  Ranker::Matches best = asked_.at(question).ranker.Best(std::move(sources), vectors, search);
  for (auto next = best.begin(); Recommendations* query : queries) {
    std::vector<Ordinal> targets;
    while (query->best.size() < query->sources.size())
      std::ranges::transform(query->best.emplace_back(std::move(*next++)),
                             std::back_inserter(targets), &Match::target);
    query->ids = job_.graph.UserIds(NodesOf(by_ordinal_, targets));
    query->index_recall = search.recall;
  }
}

}  // namespace mqgnn
