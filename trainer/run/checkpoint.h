#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trainer/models/model_spec.h"
#include "trainer/racom/sync_controller.h"
#include "trainer/run/early_stopping.h"

namespace mqgnn {

inline constexpr int kCheckpointFormatVersion = 3;

// A run after some step, with no reduction pending. Batches are a function of the step, so nothing
// here depends on the ranks or the device.
struct Checkpoint {
  using Settings = std::map<std::string, std::string>;  // By option.

  ModelSpec spec;
  std::string dataset;  // Its identity.
  Settings settings;
  std::optional<Calibration> calibration;  // Version 2 has none.
  int64_t step = 0;
  std::vector<float> weights;
  std::vector<float> moments;       // As in UpdateStep.
  std::vector<float> best_weights;  // Empty while `best_step` is 0.
  int64_t best_step = 0;
  EarlyStopping::State stopping{};
  SyncController::State sync;
  int64_t metrics_bytes = 0;  // How much of metrics.jsonl leads up to it.
};

std::string EncodeCheckpoint(const Checkpoint& checkpoint);

// Throws InputError, naming `file`, if it is damaged; LaterFormatError if it is too new.
Checkpoint DecodeCheckpoint(std::string_view content, const std::string& file);

}  // namespace mqgnn
