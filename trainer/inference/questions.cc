#include "trainer/inference/questions.h"

#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "trainer/inference/node_selection.h"
#include "trainer/tasks/links.h"

namespace mqgnn {
namespace {

std::vector<NodeId> OwnNodes(const Job& job, const std::string& type) {
  return job.OwnNodes(type.empty() ? 0 : NodeTypeNamed(job.graph.info(), type));
}

Questions AboutNodes(const Job& job, const TrainedModel& model, const std::string& file) {
  constexpr int64_t kAtOnce = 1 << 16;
  std::vector<NodeId> nodes = OwnNodes(job, model.target_types[0]);
  if (!file.empty()) nodes = SelectNodes(job.comm, job.graph, nodes, file);
  Questions questions{.seeds = {.count = std::ssize(nodes), .nodes = Array<NodeId>::CopyOf(nodes)},
                      .integer_ids = !job.graph.info().GetColumn(kIdColumn).ragged};
  questions.positions.reserve(nodes.size());
  for (int64_t first = 0; first < std::ssize(nodes); first += kAtOnce) {
    const Rows ordinals = job.graph.Read(
        std::span(nodes).subspan(first, std::min(kAtOnce, std::ssize(nodes) - first)),
        kOrdinalColumn);
    std::ranges::copy(ordinals.As<int64_t>(), std::back_inserter(questions.positions));
  }
  return questions;
}

Questions AboutLinks(const Job& job, const TrainedModel& model, const std::string& file) {
  const Pairs all =
      FindPairs(job.comm, job.graph,
                {OwnNodes(job, model.target_types[0]), OwnNodes(job, model.target_types[1])}, file);
  const Range own = EvenShare(std::ssize(all.nodes) / 2, job.comm.size(), job.comm.rank());
  const auto is_integer = [](const std::string& id) { return ParseInteger(id).has_value(); };
  Questions questions{
      .seeds = SeedsOfLinks(std::span(all.nodes).subspan(2 * own.begin, 2 * own.size())),
      .ids = {all.ids.begin() + 2 * own.begin, all.ids.begin() + 2 * own.end},
      .integer_ids = !job.graph.info().GetColumn(kIdColumn).ragged &&
                     std::ranges::all_of(all.ids, is_integer)};
  for (int64_t at = own.begin; at < own.end; ++at) questions.positions.push_back(at);
  return questions;
}

Questions AboutGraphs(const Job& job, const TrainedModel& model) {
  auto [members, ids] = GraphsToPredict(job, model.spec);
  return {members.All(), members.indices, std::move(ids),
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

Questions AskAbout(const Job& job, const TrainedModel& model, const std::string& file) {
  return model.spec.scores_links() ? AboutLinks(job, model, file)
         : model.spec.pools()      ? AboutGraphs(job, model)
                                   : AboutNodes(job, model, file);
}

}  // namespace mqgnn
