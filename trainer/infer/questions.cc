#include "trainer/infer/questions.h"

#include "common/graph/node_types.h"
#include "trainer/data/tasks/edge_encoder.h"
#include "trainer/data/tasks/edges.h"
#include "trainer/data/tasks/links.h"

namespace mqgnn {
namespace {

std::vector<int> TypesOf(const Job& job, const TrainedModel& model) {
  std::vector<int> types;
  types.reserve(model.target_types.size());
  for (const std::string& name : model.target_types)
    types.push_back(name.empty() ? 0 : NodeTypeNamed(job.graph.info(), name));
  return types;
}

Questions AboutListedNodes(const Job& job, const TrainedModel& model, const NodeListFile& list) {
  const std::vector<int> types = TypesOf(job, model);
  const std::vector<Range> own = job.OwnIds(types[0]);
  std::vector<std::pair<NodeId, int64_t>> lines;
  const ListedRows rows(job, list, types);
  for (int64_t line = 0; const NodeId node : rows.nodes) {
    const auto has_it = [node](Range ids) {
      return Index(node) >= ids.begin && Index(node) < ids.end;
    };
    if (std::ranges::any_of(own, has_it)) lines.emplace_back(node, line);
    ++line;
  }
  std::ranges::sort(lines);
  Questions questions{.integer_ids = !job.graph.info().GetColumn(kIdColumn).ragged};
  std::vector<NodeId> nodes;
  for (const auto& [node, line] : lines) {
    if (nodes.empty() || nodes.back() != node) nodes.push_back(node);
    questions.positions.push_back(line);
    questions.examples.push_back(std::ssize(nodes) - 1);
  }
  questions.seeds = {.count = std::ssize(nodes), .nodes = Array<NodeId>::CopyOf(nodes)};
  return questions;
}

Questions AboutAllNodes(const Job& job, const TrainedModel& model) {
  constexpr int64_t kAtOnce = 1 << 16;
  Questions questions{.integer_ids = !job.graph.info().GetColumn(kIdColumn).ragged};
  const Array<NodeId>& nodes = questions.seeds.nodes = job.OwnNodes(TypesOf(job, model)[0]);
  questions.positions.reserve(questions.seeds.count = nodes.size());
  for (const Range some : Chunks(nodes.size(), kAtOnce)) {
    const Rows ordinals = job.graph.Read(Within(nodes, some), kOrdinalColumn);
    std::ranges::copy(ordinals.As<int64_t>(), std::back_inserter(questions.positions));
  }
  if (model.spec.timed) questions.seeds.times = UsualTimes(job, model, nodes);
  return questions;
}

Array<float> FeaturesOfPairs(const EdgeEncoder& encoder, const ListedRows& rows, Range own) {
  for (const std::string& column : encoder.feature_columns()) {
    if (rows.Find(column) == nullptr)
      throw InputError("{} has no column \"{}\", which the model takes of each edge", rows.file,
                       column);
  }
  std::vector<float> features;
  // All of them, so that every rank refuses the same row.
  for (int64_t row = 0; row < rows.size(); ++row) {
    try {
      encoder.AppendFeatures([&](const std::string& column) { return (*rows.Find(column))[row]; },
                             features);
    } catch (const InputError& error) {
      throw InputError("{}: {}", rows.Where(row), error.what());
    }
  }
  const int64_t width = std::ssize(features) / rows.size();
  return Array<float>::CopyOf(Within(features, {own.begin * width, own.end * width}));
}

// For pairs, and for nodes at times. Each rank takes some consecutive rows.
Questions AboutRows(const Job& job, const TrainedModel& model, const NodeListFile& list) {
  const GraphInfo& info = job.graph.info();
  std::optional<EdgeEncoder> encoder;
  if (model.spec.own_features > 0) encoder.emplace(info, EdgeTarget(info).type);
  std::vector<std::string> columns =
      encoder ? encoder->feature_columns() : std::vector<std::string>();
  const bool one_kind = model.spec.scores_links() && model.spec.link_relations.empty();
  if (one_kind) columns.emplace_back(kRelationColumn);
  const ListedRows rows(job, list, TypesOf(job, model), columns, model.spec.link_relations);
  if (const auto* named = one_kind ? rows.Find(kRelationColumn) : nullptr;
      named != nullptr && std::ranges::count(*named, named->at(0)) < rows.size()) {
    throw InputError(
        "{} names several relations, and the model tells none apart; leave that column out, or "
        "train "
        "on a dataset without times that was partitioned with --relation-column",
        rows.file);
  }
  const Range own = ShareOf({0, rows.size()}, job.comm);
  const int64_t each = std::ssize(model.target_types);
  const std::span<const NodeId> nodes = Within(rows.nodes, {each * own.begin, each * own.end});
  Array<double> times;
  if (model.takes_own_times() && rows.Find(kTimeColumn) == nullptr) {
    times = UsualTimes(job, model, nodes);
  } else if (info.timed()) {
    const std::vector<double> all = rows.Times(info);
    times = Array<double>::CopyOf(Within(all, own));
  }
  Questions questions{.seeds = each == 2 ? SeedsOfPairs(nodes, times) : SeedsOfNodes(nodes, times),
                      .integer_ids = !info.GetColumn(kIdColumn).ragged,
                      .relation_names = model.spec.link_relations};
  if (!rows.relations.empty())
    questions.seeds.relations =
        Picking(Within(rows.relations, own), std::ssize(model.spec.link_relations));
  if (encoder) questions.seeds.features = FeaturesOfPairs(*encoder, rows, own);
  for (int64_t at = own.begin; at < own.end; ++at) questions.positions.push_back(at);
  return questions;
}

Questions AboutAllEdges(const Job& job, const TrainedModel& model) {
  const Labelled edges = OwnEdges(job, {.features = model.spec.own_features > 0});
  return {.seeds = edges.All(),
          .positions = edges.indices,
          .integer_ids = !job.graph.info().GetColumn(kIdColumn).ragged};
}

Questions AboutGraphs(const Job& job, const TrainedModel& model) {
  auto [members, ids] = GraphsToPredict(job, model.spec);
  return {members.All(),
          members.indices,
          {},
          std::move(ids),
          !job.graph.info().GetColumn(kGraphColumn).ragged};
}

}  // namespace

Array<double> UsualTimes(const Job& job, const TrainedModel& model, std::span<const NodeId> nodes) {
  Array<double> times(std::ssize(nodes), AfterAllEvents(job.graph.info()));
  if (model.takes_own_times()) TakeOwnTimes(job.graph, TypesOf(job, model)[0], nodes, times);
  return times;
}

Graphs GraphsToPredict(const Job& job, const ModelSpec& spec) {
  if (job.graph.info().FindColumn(kGraphColumn) == nullptr)
    throw InputError("the model labels whole graphs; partition with --graph-column or --graph-ids");
  Graphs graphs = OwnGraphs(job);
  graphs.members.mean_pool = spec.head == Head::kMeanPool;
  return graphs;
}

Questions AskAbout(const Job& job, const TrainedModel& model, const NodeListFile& list) {
  if (!list.file.empty() && (model.spec.takes_pairs() || model.spec.timed))
    return AboutRows(job, model, list);
  if (model.spec.labels_edges) return AboutAllEdges(job, model);
  if (model.spec.pools()) return AboutGraphs(job, model);
  return list.file.empty() ? AboutAllNodes(job, model) : AboutListedNodes(job, model, list);
}

}  // namespace mqgnn
