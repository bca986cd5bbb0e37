#include "partition/prepare/recipe.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/graph/packed_features.h"
#include "common/store/transform_json.h"
#include "partition/readers/archive.h"

namespace mqgnn {

const Transform* Fitted::Find(std::string_view kind) const {
  const auto found = std::ranges::find(transforms, kind, &Transform::kind);
  return found == transforms.end() ? nullptr : &*found;
}

void Recipe::Follow(const Path& run, const Workspace& workspace) {
  const Path file = std::filesystem::is_directory(run) ? run / "model.safetensors" : run;
  if (!std::filesystem::exists(file)) {
    throw InputError("{} does not exist; --like needs the folder of a finished run", file.string());
  }
  Fitted fitted{.run = run};
  try {
    const auto model = nlohmann::json::parse(OpenArchive(file, workspace)->Text("model"));
    model.at("directed").get_to(directed);
    model.at("features").get_to(fitted.features);
    model.at("feature_names").get_to(fitted.feature_names);
    model.at("label_names").get_to(fitted.label_names);
    model.at("transforms").get_to(fitted.transforms);
  } catch (const nlohmann::json::exception&) {
    throw InputError("{} is not a model that `mqgnn train` wrote", file.string());
  }
  for (const Transform& transform : fitted.transforms) {
    const std::string setting = Join(transform.names, ",");
    int64_t values = 0;  // For each feature.
    if (transform.kind == kSelfLoops) {
      self_loops = setting;
    } else if (transform.kind == kCategoricalColumns) {
      categorical_columns = setting;
    } else if (transform.kind == kFillMissing) {
      fill_missing = setting;
      values = 1;
    } else if (transform.kind == kStandardize) {
      standardize = true;
      values = 2;
    } else if (transform.kind == kNormalizeRows) {
      normalize_rows = true;
    } else if (transform.kind == kToFloat16) {
      float16 = true;
    } else if (transform.kind == kToBinary) {
      binary = true;
    } else {
      throw InputError("{} was trained with --{:.60}, which this version lacks; upgrade mqgnn",
                       file.string(), transform.kind);
    }
    if (!std::in_range<int32_t>(fitted.features) ||
        std::ssize(transform.values) != values * fitted.features) {
      throw InputError("{} is damaged: --{} has the wrong number of values", file.string(),
                       transform.kind);
    }
  }
  like = std::move(fitted);
}

}  // namespace mqgnn
