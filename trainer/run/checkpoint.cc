#include "trainer/run/checkpoint.h"

#include <nlohmann/json.hpp>

#include "trainer/run/spec_json.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SyncController::State, staleness, period, ceiling)

namespace {

using nlohmann::json;

constexpr TensorFormat kFormat{"checkpoint", kCheckpointFormatVersion, 2};

std::vector<Parameter> LayoutOf(const Checkpoint& checkpoint) {
  std::vector<std::string> groups = {"", "adam.mean.", "adam.square."};
  if (checkpoint.best_step > 0) groups.emplace_back("best.");
  std::vector<Parameter> layout;
  for (const std::string& group : groups) {
    const int64_t start = layout.empty() ? 0 : layout.back().values.end;
    for (const Parameter& one : checkpoint.spec.Parameters()) {
      layout.push_back(
          {group + one.name, one.shape, {start + one.values.begin, start + one.values.end}});
    }
  }
  return layout;
}

Checkpoint Describe(const json& fields) {
  Checkpoint checkpoint{.spec = fields.at("model"),
                        .dataset = fields.at("dataset"),
                        .settings = fields.at("settings"),
                        .step = fields.at("step"),
                        .best_step = fields.at("best_step"),
                        .stopping = {.since_best = fields.at("since_best")},
                        .sync = fields.at("sync"),
                        .metrics_bytes = fields.at("metrics_bytes")};
  if (const json& best = fields.at("best_score"); !best.is_null()) {
    const json& metric = best.at("metric");
    checkpoint.stopping.best = {metric.is_null() ? NAN : metric.get<double>(), best.at("loss")};
  }
  if (const json saved = fields.value("calibration", json()); !saved.is_null())
    checkpoint.calibration = saved.get<Calibration>();
  if (std::min({checkpoint.step, checkpoint.best_step, checkpoint.metrics_bytes}) < 0) {
    throw InputError("it holds a negative count");
  }
  return checkpoint;
}

}  // namespace

std::string EncodeCheckpoint(const Checkpoint& checkpoint) {
  const std::optional<Score>& best = checkpoint.stopping.best;
  const json fields = {
      {"model", checkpoint.spec},
      {"dataset", checkpoint.dataset},
      {"settings", checkpoint.settings},
      {"step", checkpoint.step},
      {"best_step", checkpoint.best_step},
      {"calibration", checkpoint.calibration ? json(*checkpoint.calibration) : json()},
      {"best_score", best ? json{{"metric", best->metric}, {"loss", best->loss}} : json()},
      {"since_best", checkpoint.stopping.since_best},
      {"sync", checkpoint.sync},
      {"metrics_bytes", checkpoint.metrics_bytes}};
  std::vector<float> values = checkpoint.weights;
  values.insert(values.end(), checkpoint.moments.begin(), checkpoint.moments.end());
  values.insert(values.end(), checkpoint.best_weights.begin(), checkpoint.best_weights.end());
  return EncodeTensors(kFormat, fields.dump(), LayoutOf(checkpoint), values);
}

Checkpoint DecodeCheckpoint(std::string_view content, const std::string& file) {
  Checkpoint checkpoint;
  const std::vector<float> values =
      DecodeTensors(kFormat, content, file, [&](const std::string& description, int64_t tensors) {
        checkpoint = Describe(json::parse(description));
        checkpoint.spec.RequirePlausible(tensors);
        return LayoutOf(checkpoint);
      });
  const int64_t count = checkpoint.spec.Parameters().back().values.end;
  checkpoint.weights.assign(values.begin(), values.begin() + count);
  checkpoint.moments.assign(values.begin() + count, values.begin() + 3 * count);
  checkpoint.best_weights.assign(values.begin() + 3 * count, values.end());
  return checkpoint;
}

}  // namespace mqgnn
