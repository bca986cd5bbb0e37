#include "trainer/run/model_file.h"

#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "common/store/transform_json.h"
#include "trainer/run/spec_json.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {
namespace {

using nlohmann::json;

constexpr TensorFormat kModelFormat{"model", kModelFormatVersion, 2};

TrainedModel Describe(const std::string& description) {
  json fields = json::parse(description);
  fields.emplace("reach", Reach());  // Version 2 has none.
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
  if (model.target_types.size() != (spec.scores_links() ? 2 : 1) ||
      (!reach.empty() && std::ssize(reach) != spec.layers) || !std::ranges::all_of(reach, fits) ||
      (scaling > 0 && (!spec.binary || scaling % 2 != 0 || scaling / 2 != spec.features))) {
    throw Error("its description contradicts itself");
  }
  return model;
}

// Each has its length and a colon in front. Nothing unless there is one for each embedding.
std::optional<std::vector<std::string>> SplitIds(std::string_view text, const ModelSpec& spec) {
  std::vector<std::string> ids;
  while (!text.empty()) {
    const size_t colon = text.find(':');
    const int64_t size = ParseInteger(text.substr(0, colon)).value_or(-1);
    if (colon == text.npos || size < 0 || std::cmp_greater(size, text.size() - colon - 1)) break;
    ids.emplace_back(text.substr(colon + 1, size));
    text.remove_prefix(colon + 1 + size);
  }
  int64_t wanted = 0;
  for (const NodeInput& input : spec.inputs) wanted += input.features == 0 ? input.nodes : 0;
  return std::ssize(ids) == wanted && text.empty() ? std::optional(ids) : std::nullopt;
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
  RequireSameTransforms(transforms, graph.transforms);
  if (CountFeatures(graph) != spec.features) {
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

void SaveModel(const TrainedModel& model, const Path& file) {
  json fields = {{"label_names", model.label_names},
                 {"feature_names", model.feature_names},
                 {"directed", model.directed},
                 {"transforms", model.transforms},
                 {"target_types", model.target_types}};
  fields.update(json(model.spec));
  fields.update(json(model.calibration));
  std::string ids;
  for (const std::string& id : model.ids) ids += Format("{}:{}", id.size(), id);
  FileWriter writer(file);
  writer.Write(
      EncodeTensors(kModelFormat, fields.dump(), model.spec.Parameters(), model.weights, ids));
  writer.Sync();
}

TrainedModel LoadModel(const Path& file) { return DecodeModel(MappedFile(file).text(), file); }

TrainedModel DecodeModel(std::string_view content, const std::string& file) {
  TrainedModel model;
  std::string ids;
  model.weights = DecodeTensors(
      kModelFormat, content, file,
      [&](const std::string& description, int64_t tensors) {
        model = Describe(description);
        model.spec.RequirePlausible(tensors);
        return model.spec.Parameters();
      },
      &ids);
  std::optional<std::vector<std::string>> split = SplitIds(ids, model.spec);
  if (!split) throw InputError("{} is damaged: its ids do not match its embeddings", file);
  model.ids = std::move(*split);
  return model;
}

}  // namespace mqgnn
