#include "trainer/infer/questions.h"

#include "common/graph/node_types.h"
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
  for (int64_t line = 0; const NodeId node : FindListedNodes(job, list, types)) {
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
  return questions;
}

Questions AboutLinks(const Job& job, const TrainedModel& model, const NodeListFile& list) {
  const std::vector<NodeId> all = FindListedNodes(job, list, TypesOf(job, model));
  const Range own = ShareOf({0, std::ssize(all) / 2}, job.comm);
  const std::span ends = std::span(all).subspan(2 * own.begin, 2 * own.size());
  Questions questions{.seeds = SeedsOfLinks(ends),
                      .ids = job.graph.UserIds(ends),
                      .integer_ids = !job.graph.info().GetColumn(kIdColumn).ragged};
  for (int64_t at = own.begin; at < own.end; ++at) questions.positions.push_back(at);
  return questions;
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

Graphs GraphsToPredict(const Job& job, const ModelSpec& spec) {
  if (job.graph.info().FindColumn(kGraphColumn) == nullptr)
    throw InputError("the model labels whole graphs; partition with --graph-column or --graph-ids");
  Graphs graphs = OwnGraphs(job);
  graphs.members.mean_pool = spec.head == Head::kMeanPool;
  return graphs;
}

Questions AskAbout(const Job& job, const TrainedModel& model, const NodeListFile& list) {
  if (model.spec.scores_links()) return AboutLinks(job, model, list);
  if (model.spec.pools()) return AboutGraphs(job, model);
  return list.file.empty() ? AboutAllNodes(job, model) : AboutListedNodes(job, model, list);
}

}  // namespace mqgnn
