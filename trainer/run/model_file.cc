#include "trainer/run/model_file.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

using nlohmann::json;

std::string Digest(const std::string& description, std::span<const float> weights) {
  return Checksum().Add(std::as_bytes(std::span(description))).Add(std::as_bytes(weights)).hex();
}

TrainedModel Describe(const std::string& description) {
  const json fields = json::parse(description);
  return {.spec = {.name = fields.at("name"),
                   .layers = fields.at("layers"),
                   .features = fields.at("features"),
                   .hidden = fields.at("hidden"),
                   .classes = std::ssize(fields.at("label_names"))},
          .label_names = fields.at("label_names"),
          .feature_names = fields.at("feature_names"),
          .directed = fields.at("directed")};
}

TrainedModel Decode(const json& header, std::string_view data) {
  const std::string description = header.at("__metadata__").at("model");
  TrainedModel model = Describe(description);
  const ModelSpec& spec = model.spec;
  if (spec.layers < 1 || spec.layers > std::ssize(header) ||
      !std::in_range<int32_t>(spec.features) || !std::in_range<int32_t>(spec.hidden)) {
    throw Error("its sizes make no sense");
  }
  for (const Parameter& parameter : spec.Parameters()) {
    const json& entry = header.at(parameter.name);
    const size_t begin = entry.at("data_offsets").at(0);
    const size_t bytes = parameter.values.size() * sizeof(float);
    if (entry.at("dtype") != "F32" || entry.at("shape") != json(parameter.shape) ||
        begin > data.size() || bytes > data.size() - begin) {
      throw Error("{} is cut short or has the wrong shape", parameter.name);
    }
    model.weights.resize(parameter.values.end);
    std::memcpy(model.weights.data() + parameter.values.begin, data.data() + begin, bytes);
  }
  if (header.at("__metadata__").at("xxh3") != Digest(description, model.weights)) {
    throw Error("its content does not match its checksum");
  }
  return model;
}

}  // namespace

void TrainedModel::CheckFits(const GraphInfo& graph) const {
  if (graph.feature_width() != spec.features) {
    throw InputError("the model takes {}, but the graph has {}",
                     FormatCount(spec.features, "feature"), graph.feature_width());
  }
  const std::vector<std::string>& names = graph.GetColumn(kFeatureColumn).field_names;
  for (size_t i = 0; i < std::min(names.size(), feature_names.size()); ++i) {
    if (ToLower(names[i]) != ToLower(feature_names[i])) {
      throw InputError(R"(feature {} is "{}" for the model, but "{}" in the graph; give the node )"
                       "table the same columns in the same order",
                       i + 1, feature_names[i], names[i]);
    }
  }
  if (graph.directed != directed) {
    throw InputError("the model's graph was partitioned {} --directed; partition this one likewise",
                     directed ? "with" : "without");
  }
}

void SaveModel(const TrainedModel& model, const Path& file) {
  const std::string description = json{
      {"name", model.spec.name},          {"layers", model.spec.layers},
      {"features", model.spec.features},  {"hidden", model.spec.hidden},
      {"label_names", model.label_names}, {"feature_names", model.feature_names},
      {"directed", model.directed}}.dump();
  json header;
  header["__metadata__"] = {{"format_version", std::to_string(kModelFormatVersion)},
                            {"model", description},
                            {"xxh3", Digest(description, model.weights)}};
  for (const Parameter& parameter : model.spec.Parameters()) {
    header[parameter.name] = {
        {"dtype", "F32"},
        {"shape", parameter.shape},
        {"data_offsets", {4 * parameter.values.begin, 4 * parameter.values.end}}};
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');
  const uint64_t length = text.size();
  text.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
  text.append(reinterpret_cast<const char*>(model.weights.data()), 4 * model.weights.size());
  WriteFileAtomically(file, text);
}

TrainedModel LoadModel(const Path& file) {
  const MappedFile mapped(file);
  const std::string_view text = mapped.text();
  int64_t version = 0;
  try {
    uint64_t length = 0;
    text.copy(reinterpret_cast<char*>(&length), sizeof(length));
    if (text.size() < 8 || length > text.size() - 8) throw Error("it is cut short");
    const json header = json::parse(text.substr(8, length));
    version = std::stoll(header.at("__metadata__").at("format_version").get<std::string>());
    if (version <= kModelFormatVersion) return Decode(header, text.substr(8 + length));
  } catch (const std::exception& error) {
    throw InputError("{} is damaged, or is not a model of mqgnn: {}", file.string(), error.what());
  }
  throw InputError("{} has format version {}, and this mqgnn reads up to {}; upgrade mqgnn",
                   file.string(), version, kModelFormatVersion);
}

}  // namespace mqgnn
