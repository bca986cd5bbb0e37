#include "trainer/infer/transfer.h"

#include <unordered_map>

#include "common/base/chunks.h"
#include "common/base/log.h"
#include "common/graph/edge_data.h"
#include "common/graph/node_types.h"
#include "common/graph/scan.h"
#include "trainer/model/task.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

std::string DescribeTypes(const ModelSpec& spec) {
  std::vector<std::string> texts;
  texts.reserve(spec.inputs.size() + spec.relations.size());
  for (const NodeInput& input : spec.inputs) {
    texts.push_back(Format("{} with {}", input.type.empty() ? "nodes" : input.type,
                           FormatCount(input.features, "feature")));
  }
  for (const Relation& relation : spec.relations) texts.push_back("edges " + relation.name);
  return texts.empty() ? "no types" : Join(texts, ", ");
}

// Appends a row for each of `ids`, from the `table` of `old_ids`. Returns how many it had.
int64_t MatchRows(std::span<const std::string_view> old_ids, MatrixView<const float> table,
                  std::span<const std::string_view> ids, std::vector<float>& out) {
  std::unordered_map<std::string_view, int64_t> row_of;
  std::vector<double> mean(table.columns);
  for (int64_t row = 0; row < table.rows; ++row) {
    row_of[old_ids[row]] = row;
    for (int64_t i = 0; i < table.columns; ++i)
      mean[i] += table.row(row)[i] / static_cast<double>(table.rows);
  }
  int64_t unknown = 0;
  for (const std::string_view id : ids) {
    if (const auto found = row_of.find(id); found != row_of.end()) {
      std::copy_n(table.row(found->second), table.columns, std::back_inserter(out));
    } else {
      out.insert(out.end(), mean.begin(), mean.end());
      ++unknown;
    }
  }
  if (unknown > 0)
    LogInfo("gave {} the mean of the learned embeddings", FormatCount(unknown, "new node"));
  return std::ssize(ids) - unknown;
}

}  // namespace

std::string EmbeddedIds(const DistGraph& graph, const ModelSpec& spec) {
  constexpr int64_t kAtOnce = 1 << 16;
  const Array<NodeId> by_ordinal =
      spec.learned_rows() > 0 ? NodesByOrdinal(graph) : Array<NodeId>();
  std::string ids;
  for (int64_t end = 0; const NodeInput& input : spec.inputs) {
    end += input.nodes;
    for (const Range some : Chunks({input.features == 0 ? end - input.nodes : end, end}, kAtOnce)) {
      for (const std::string& id : graph.UserIds(Within(by_ordinal, some)))
        ids += Format("{}:{}", id.size(), id);
    }
  }
  return ids;
}

TrainedModel LoadTrained(Communicator& comm, const Path& run, std::string_view command) {
  if (OnAnyRank(comm, comm.rank() == 0 && TensorFile::Is(ModelFileOf(run), FileKind::kEmbedding)))
    throw InputError("{} is a run of `embed`, and {} takes one of `train`", run.string(), command);
  TrainedModel trained = comm.rank() == 0 ? LoadModel(ModelFileOf(run)) : TrainedModel();
  ShareModel(comm, trained);
  return trained;
}

TrainedModel TransferTo(const DistGraph& graph, TrainedModel model) {
  // Where only one of them has types of nodes, that is the cause to name.
  if ((model.spec.inputs.size() > 1) == (graph.info().node_types.size() > 1))
    model.CheckFits(graph.info());
  const ModelSpec before = model.spec;
  FitToGraph(graph.info(), model.spec);
  if (DescribeTypes(before) != DescribeTypes(model.spec)) {
    throw InputError("the model's graph had {}; but this one has {}", DescribeTypes(before),
                     DescribeTypes(model.spec));
  }
  if (before.edge_features != model.spec.edge_features || before.summary != model.spec.summary) {
    throw InputError(
        "the model's graph had other features on its edges; partition this one with --like RUN");
  }
  for (const std::string& name : model.spec.link_relations) EdgeTypeNamed(graph.info(), name);
  if (model.calibration.weighted && !graph.info().weighted &&
      !GivenOption(graph.info(), kUnitWeightsOption)) {
    throw InputError(
        "the model weighs edges, and this graph has no weights; partition it with them, and with "
        "--like RUN");
  }
  model.calibration.weighted &= graph.info().weighted;
  if (model.calibration.weighted || (model.calibration.reach.by_weight && graph.info().weighted))
    RequireUsableWeights(graph);
  std::string own_ids = EmbeddedIds(graph, model.spec);
  if (own_ids == model.ids && before.inputs == model.spec.inputs) return model;
  const std::vector<std::string_view> ids = SplitIds(own_ids);
  const std::vector<std::string_view> old_ids = SplitIds(model.ids);
  const Blueprint blueprint = before.LayOut();
  std::vector<float> weights;
  int64_t copied = 0;
  bool informed = before.inputs.empty();  // Whether any node has an input of its own.
  for (size_t type = 0, old_first = 0, first = 0; type < before.inputs.size(); ++type) {
    informed |= before.inputs[type].features > 0;
    if (before.inputs[type].features > 0) continue;
    const Range table = blueprint.parameters[blueprint.first_of_input[type]].values;
    const int64_t old_count = before.inputs[type].nodes;
    const int64_t count = model.spec.inputs[type].nodes;
    weights.insert(weights.end(), model.weights.begin() + copied,
                   model.weights.begin() + table.begin);
    informed |= 0 < MatchRows(std::span(old_ids).subspan(old_first, old_count),
                              {&model.weights[table.begin], old_count, before.hidden},
                              std::span(ids).subspan(first, count), weights);
    copied = table.end;
    old_first += old_count;
    first += count;
  }
  if (!informed)
    throw InputError("the dataset has no features, and no id in common with the model's graph");
  weights.insert(weights.end(), model.weights.begin() + copied, model.weights.end());
  model.weights = std::move(weights);
  model.ids = std::move(own_ids);
  return model;
}

}  // namespace mqgnn
