#include "trainer/run/model_file.h"

#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "common/store/transform_json.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {
namespace {

using nlohmann::json;

constexpr TensorFormat kFormat{"model", kModelFormatVersion};

TrainedModel Describe(const std::string& description) {
  const json fields = json::parse(description);
  return {.spec = {.name = fields.at("name"),
                   .layers = fields.at("layers"),
                   .features = fields.at("features"),
                   .hidden = fields.at("hidden"),
                   .classes = std::ssize(fields.at("label_names"))},
          .label_names = fields.at("label_names"),
          .feature_names = fields.at("feature_names"),
          .directed = fields.at("directed"),
          .transforms = fields.value("transforms", std::vector<Transform>())};
}

void RequireSameTransforms(const std::vector<Transform>& model,
                           const std::vector<Transform>& graph) {
  const auto refuse = [](std::string_view difference, const Transform& transform) {
    throw InputError("the model's graph was prepared {} --{}; partition this one with --like RUN",
                     difference, transform.kind);
  };
  for (const Transform& transform : model) {
    const auto same_kind = std::ranges::find(graph, transform.kind, &Transform::kind);
    if (same_kind == graph.end()) refuse("with", transform);
    if (*same_kind != transform) refuse("with other values for", transform);
  }
  for (const Transform& transform : graph) {
    // Tomorrow's graph may have gaps where the model's had none.
    if (transform.kind == kFillMissing) continue;
    if (std::ranges::count(model, transform) == 0) refuse("without", transform);
  }
}

}  // namespace

void TrainedModel::CheckFits(const GraphInfo& graph) const {
  RequireSameTransforms(transforms, graph.transforms);
  if (graph.feature_width() != spec.features) {
    throw InputError("the model takes {}, but the graph has {}; partition it with --like RUN",
                     FormatCount(spec.features, "feature"), graph.feature_width());
  }
  const std::vector<std::string>& names = graph.GetColumn(kFeatureColumn).field_names;
  for (size_t i = 0; i < std::min(names.size(), feature_names.size()); ++i) {
    if (ToLower(names[i]) != ToLower(feature_names[i])) {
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

void SaveModel(const TrainedModel& model, const Path& file) {
  const std::string description =
      json{{"name", model.spec.name},          {"layers", model.spec.layers},
           {"features", model.spec.features},  {"hidden", model.spec.hidden},
           {"label_names", model.label_names}, {"feature_names", model.feature_names},
           {"directed", model.directed},       {"transforms", model.transforms}}
          .dump();
  WriteFileAtomically(file,
                      EncodeTensors(kFormat, description, model.spec.Parameters(), model.weights));
}

TrainedModel LoadModel(const Path& file) { return DecodeModel(MappedFile(file).text(), file); }

TrainedModel DecodeModel(std::string_view content, const std::string& file) {
  TrainedModel model;
  model.weights =
      DecodeTensors(kFormat, content, file, [&](const std::string& description, int64_t tensors) {
        model = Describe(description);
        model.spec.RequirePlausible(tensors);
        return model.spec.Parameters();
      });
  return model;
}

}  // namespace mqgnn
