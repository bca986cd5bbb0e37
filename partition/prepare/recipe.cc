#include "partition/prepare/recipe.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/graph/edge_data.h"
#include "common/graph/hashed_columns.h"
#include "common/graph/packed_features.h"
#include "common/store/transform_json.h"
#include "partition/readers/archive.h"

namespace mqgnn {
namespace {

using nlohmann::json;

std::string ColumnOfType(const std::string& type, std::string_view name) {
  return type.empty() ? std::string(name) : Format("{}.{}", type, name);
}

void ReadFeatures(const json& model, Fitted& fitted) {
  std::vector<std::pair<std::string, int64_t>> widths;
  for (const json& input : model.at("inputs"))
    widths.emplace_back(input.at("type"), input.at("features"));
  if (widths.empty()) widths.emplace_back("", model.at("features"));
  const std::vector<std::string> names = model.at("feature_names");
  int64_t total = 0;
  const Transform* options = fitted.Find(kGivenOptions);
  for (auto& [type, width] : widths) {
    const std::string mark = Format("{}{}", kLacks, ColumnOfType(type, kFeatureColumn));
    if (width == 1 && options != nullptr && std::ranges::count(options->names, mark) > 0) width = 0;
    total += Narrow<uint32_t>(width, "a model's number of features");
  }
  for (auto next = names.begin(); const auto& [type, width] : widths) {
    const std::string column = ColumnOfType(type, kFeatureColumn);
    Fitted::Features& own = fitted.features[column] = {.count = width};
    if (std::ssize(names) == total) {
      own.names.assign(next, next + width);
      next += width;
    }
    if (const Transform* encoded = fitted.Find(kEncode, column);
        encoded != nullptr && !encoded->values.empty())
      own.count = static_cast<int64_t>(
          std::clamp<double>(encoded->values[0], 0, static_cast<double>(width)));
    for (const HashedColumn& hashed : HashedColumnsOf(fitted.transforms, column))
      own.count = std::min(own.count, hashed.features.begin);
    const bool named = !own.names.empty() && !own.names[0].empty();
    own.names.resize(named ? own.count : 0);
  }
}

bool IsSound(const Transform& transform, const Fitted& fitted) {
  const auto& [kind, column, names, values] = transform;
  if (kind == kDrawnSplit) return !names.empty() && values.size() == 3 * names.size();
  if (kind == kTimes) return values.size() == 2;
  if (kind == kEdgeFeatures || kind == kEdgeOutcomes) return values.size() == 2 * names.size();
  if (kind == kFillMissing && column.starts_with(kFilledEdges)) {
    const Transform* fields = fitted.Find(kEdgeFeatures, column.substr(kFilledEdges.size()));
    return fields != nullptr && values.size() == fields->names.size();
  }
  if (kind != kStandardize && kind != kFillMissing) return true;
  const auto features = fitted.features.find(column);
  return features != fitted.features.end() &&
         std::ssize(values) == (kind == kStandardize ? 2 : 1) * features->second.count;
}

}  // namespace

Fitted Fitted::Read(const Path& run, const Workspace& workspace) {
  const Path file = std::filesystem::is_directory(run) ? run / "model.safetensors" : run;
  if (!std::filesystem::exists(file))
    throw InputError("{} does not exist; --like needs the folder of a finished run", file.string());
  Fitted fitted{.run = run};
  try {
    const auto model = json::parse(OpenArchive(file, workspace)->Text("model"));
    model.at("directed").get_to(fitted.directed);
    model.at("transforms").get_to(fitted.transforms);
    ReadFeatures(model, fitted);
    if (model.value("labels_edges", false)) {
      fitted.edge_labels = {model.at("label_kind"), model.at("label_names")};
    } else if (const json& types = model.at("target_types"); types.size() == 1) {
      fitted.label_column = ColumnOfType(types.at(0), kLabelColumn);
      fitted.labels = {model.at("label_kind"), model.at("label_names")};
    }
  } catch (const json::exception&) {
    throw InputError("{} is not a model that `mqgnn train` wrote", file.string());
  }
  for (const Transform& transform : fitted.transforms) {
    if (!IsSound(transform, fitted))
      throw InputError("{} is damaged: --{} has the wrong number of values", file.string(),
                       transform.kind);
  }
  return fitted;
}

void Recipe::Follow(Fitted model) {
  scaling = Scaling::kNone;  // But for the columns that the model has values for.
  for (const Transform& transform : model.transforms) {
    if (transform.kind == kSelfLoops) {
      self_loops = Join(transform.names, ",");
    } else if (transform.kind == kFillMissing) {
      const std::string own = Join(transform.names, ",");
      if (fill_missing != "none" && fill_missing != own)
        throw InputError("{} was trained with --fill-missing {}; leave it out", model.run, own);
      fill_missing = own;
    } else if (transform.kind == kNormalizeRows) {
      normalize_rows = true;
    } else if (transform.kind == kToFloat16) {
      float16 = true;
    } else if (transform.kind == kToBinary) {
      binary = true;
    } else if (transform.changes_inputs() && transform.kind != kStandardize &&
               transform.kind != kCategoricalColumns && transform.kind != kEncode &&
               transform.kind != kHashedColumns && transform.kind != kTimes &&
               transform.kind != kEdgeFeatures && transform.kind != kEdgeOutcomes) {
      throw InputError("{} was trained with --{:.60}, which this version lacks; upgrade mqgnn",
                       model.run, transform.kind);
    }
  }
  like = std::move(model);
}

}  // namespace mqgnn
