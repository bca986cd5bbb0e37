#include "trainer/run/model_file.h"

#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/graph/edge_data.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "common/store/transform_json.h"
#include "trainer/run/spec_json.h"

namespace mqgnn {
namespace {

using nlohmann::json;

TrainedModel Describe(const std::string& description) {
  const json fields = json::parse(description);
  TrainedModel model{.spec = fields,
                     .label_names = fields.at("label_names"),
                     .feature_names = fields.at("feature_names"),
                     .directed = fields.at("directed"),
                     .transforms = fields.at("transforms"),
                     .calibration = fields,
                     .target_types = fields.at("target_types")};
  ModelSpec& spec = model.spec;
  const bool named = !spec.scores_links() && spec.label_kind != LabelKind::kNumber;
  spec.classes = named ? std::ssize(model.label_names) : 1;
  const int64_t scaling = std::ssize(model.calibration.feature_scaling);
  const std::vector<std::vector<int>>& reach = model.calibration.reach.fanouts;
  const auto fits = [&](const std::vector<int>& hop) {
    return hop.size() == std::max<size_t>(spec.relations.size(), 1);
  };
  if (model.target_types.size() != (spec.takes_pairs() ? 2 : 1) || (spec.timed && reach.empty()) ||
      (!reach.empty() && std::ssize(reach) != spec.layers) || !std::ranges::all_of(reach, fits) ||
      (scaling > 0 && (!spec.binary || scaling % 2 != 0 || scaling / 2 != spec.features))) {
    throw Error("its description contradicts itself");
  }
  return model;
}

std::string DescriptionOf(const TrainedModel& model) {
  json fields = {{"label_names", model.label_names},
                 {"feature_names", model.feature_names},
                 {"directed", model.directed},
                 {"transforms", model.transforms},
                 {"target_types", model.target_types}};
  fields.update(json(model.spec));
  fields.update(json(model.calibration));
  return fields.dump();
}

std::vector<Tensor> LayoutOf(const ModelSpec& spec, int64_t id_bytes) {
  std::vector<Tensor> tensors = TensorsOf(spec, {""});
  if (id_bytes != 0) tensors.push_back({"ids", {id_bytes}, "U8", 1});
  return tensors;
}

// An encoder is known by its digest, wherever its files were.
std::vector<Transform> OnInputs(std::vector<Transform> transforms) {
  std::erase_if(transforms, [](const Transform& each) { return !each.changes_inputs(); });
  for (Transform& each : transforms) {
    if (each.kind == kEncode) each.names.resize(1);
  }
  return transforms;
}

void RequireSameTransforms(const std::vector<Transform>& model,
                           const std::vector<Transform>& graph) {
  const auto refuse = [](std::string_view difference, const Transform& transform) {
    if (transform.kind == kEncode) {
      throw InputError(
          "the model's graph was prepared {} `mqgnn encode`; partition this one with --like RUN, "
          "and encode it as that one was",
          difference);
    }
    if (transform.kind == kEdgeFeatures || transform.kind == kEdgeOutcomes) {
      throw InputError(
          "the model's graph was prepared {} features on its edges; partition this one with --like "
          "RUN",
          difference);
    }
    if (transform.kind == kTimes) {
      throw InputError(
          "the model's graph had times in another unit, or another --label-delay; partition this "
          "one with --like RUN");
    }
    throw InputError("the model's graph was prepared {} --{}; partition this one with --like RUN",
                     difference, transform.kind);
  };
  const std::vector<Transform> theirs = OnInputs(model);
  const std::vector<Transform> ours = OnInputs(graph);
  for (const Transform& transform : theirs) {
    const Transform* same_kind = FindTransform(ours, transform.kind, transform.column);
    if (same_kind == nullptr) refuse("with", transform);
    if (std::ranges::count(ours, transform) == 0) refuse("with other values for", transform);
  }
  // A dataset of version 1 has no options, and says nothing of a column that was encoded.
  const bool knows_encoders = FindTransform(model, kGivenOptions) != nullptr;
  for (const Transform& transform : ours) {
    // Tomorrow's graph may have gaps where the model's had none.
    if (transform.kind == kFillMissing) continue;
    if (!knows_encoders && FindTransform(ours, kEncode, transform.column) != nullptr) continue;
    if (std::ranges::count(theirs, transform) == 0) refuse("without", transform);
  }
}

}  // namespace

void TrainedModel::CheckFits(const GraphInfo& graph) const {
  if (graph.timed() != spec.timed) {
    throw InputError(
        "the model's graph had {}; partition this one with --like RUN",
        spec.timed ? "times, and this one has none" : "no times, and this one has some");
  }
  RequireSameTransforms(transforms, graph.transforms);
  if (CountFeatures(graph) != spec.features && (!spec.timed || spec.features != 1)) {
    throw InputError("the model takes {}, but the graph has {}; partition it with --like RUN",
                     FormatCount(spec.features, "feature"), CountFeatures(graph));
  }
  std::vector<std::string> names = FeatureNamesOf(graph);
  if (names.size() != feature_names.size()) std::erase(names, "");  // As version 2 lists them.
  for (size_t i = 0; i < std::min(names.size(), feature_names.size()); ++i) {
    if (!names[i].empty() && !feature_names[i].empty() &&
        ToLower(names[i]) != ToLower(feature_names[i])) {
      throw InputError(R"(feature {} is "{}" for the model, but "{}" in the graph; give the node )"
                       "table the same columns in the same order, or partition it with --like RUN",
                       i + 1, feature_names[i], names[i]);
    }
  }
  if (graph.directed != directed) {
    throw InputError("the model's graph was partitioned {} --directed; partition this one likewise",
                     directed ? "with" : "without");
  }
}

std::vector<std::string> FeatureNamesOf(const GraphInfo& graph) {
  if (const Transform* packing = FindPacking(graph)) {
    return packing->names.empty() || packing->names[0].empty() ? std::vector<std::string>()
                                                               : packing->names;
  }
  std::vector<std::string> names;
  bool named = false;
  for (int type = 0; type < CountNodeTypes(graph); ++type) {
    const Column* column = FeaturesOfType(graph, type);
    if (column == nullptr) continue;
    named |= !column->field_names.empty();
    const size_t end = names.size() + column->width;
    std::ranges::copy(column->field_names, std::back_inserter(names));
    names.resize(end);
  }
  return named ? names : std::vector<std::string>();
}

std::vector<Tensor> TensorsOf(const ModelSpec& spec, const std::vector<std::string>& prefixes) {
  const std::vector<Parameter> parameters = spec.Parameters();
  std::vector<Tensor> tensors;
  for (const std::string& prefix : prefixes) {
    for (const Parameter& each : parameters) tensors.push_back({prefix + each.name, each.shape});
  }
  return tensors;
}

TensorWriter BeginModel(const TrainedModel& model, const Path& file) {
  return {file, FileKind::kModel, DescriptionOf(model),
          LayoutOf(model.spec, std::ssize(model.ids))};
}

TrainedModel LoadModel(const Path& file) {
  TrainedModel model;
  int64_t id_bytes = 0;
  const TensorFile opened(file, FileKind::kModel, [&](const TensorFile& found) {
    model = Describe(found.description());
    model.spec.RequirePlausible(found.tensors());
    for (const int64_t size : found.ShapeOf("ids")) id_bytes = size;
    return LayoutOf(model.spec, id_bytes);
  });
  model.weights.resize(model.spec.Parameters().back().values.end);
  model.ids.resize(id_bytes);
  opened.Read(0, std::span(model.weights));
  opened.Read(4 * std::ssize(model.weights), std::span(model.ids));
  if (std::ssize(SplitIds(model.ids)) != model.spec.learned_rows())
    throw InputError("{} is damaged: its ids do not match its embeddings",
                     ShownPath(file).string());
  return model;
}

void ShareModel(Communicator& comm, TrainedModel& model) {
  const std::string description = BroadcastString(comm, DescriptionOf(model));
  if (comm.rank() != 0) model = Describe(description);
  model.ids = BroadcastString(comm, std::move(model.ids));
  model.weights.resize(model.spec.Parameters().back().values.end);
  Broadcast(comm, model.weights);
}

std::vector<std::string_view> SplitIds(std::string_view ids) {
  std::vector<std::string_view> split;
  for (size_t colon = ids.find(':'); colon != ids.npos; colon = ids.find(':')) {
    const int64_t size = ParseInteger(ids.substr(0, colon)).value_or(-1);
    if (size < 0 || std::cmp_greater(size, ids.size() - colon - 1)) break;
    split.push_back(ids.substr(colon + 1, size));
    ids.remove_prefix(colon + 1 + size);
  }
  return split;
}

}  // namespace mqgnn
