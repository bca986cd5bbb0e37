#include "trainer/run/checkpoint.h"

#include "trainer/run/model_file.h"
#include "trainer/run/spec_json.h"

namespace mqgnn {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SyncController::State, staleness, period, ceiling)

namespace {

using nlohmann::json;

std::vector<Tensor> LayoutOf(const Checkpoint& checkpoint) {
  std::vector<std::string> groups = {"", "adam.mean.", "adam.square."};
  if (checkpoint.run.best_step > 0) groups.emplace_back("best.");
  return TensorsOf(checkpoint.spec, groups);
}

}  // namespace

std::string Checkpoint::Encode() const {
  json fields = {
      {"model", spec}, {"calibration", calibration ? json(*calibration) : json()}, {"sync", sync}};
  fields.update(run.ToJson());
  return fields.dump();
}

Checkpoint Checkpoint::Decode(const std::string& description) {
  const json fields = json::parse(description);
  Checkpoint checkpoint{
      .run = RunState::FromJson(fields), .spec = fields.at("model"), .sync = fields.at("sync")};
  if (const json saved = fields.value("calibration", json()); !saved.is_null())
    checkpoint.calibration = saved.get<Calibration>();
  return checkpoint;
}

TensorWriter Checkpoint::Begin(const Path& file) const {
  return {file, FileKind::kCheckpoint, Encode(), LayoutOf(*this)};
}

TensorFile Checkpoint::Open(const Path& file) {
  return {file, FileKind::kCheckpoint, [this](const TensorFile& opened) {
            *this = Decode(opened.description());
            spec.RequirePlausible(opened.tensors());
            return LayoutOf(*this);
          }};
}

}  // namespace mqgnn
