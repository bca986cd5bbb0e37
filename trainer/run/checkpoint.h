#pragma once

#include "trainer/model/model_spec.h"
#include "trainer/parallel/racom/sync_controller.h"
#include "trainer/run/run_state.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {

// A run of `train` after some step, with no reduction pending. Batches are a function of the step,
// so nothing here depends on the ranks or the device.
//
// The file's values are the weights, each of the two moments, and if there is one the best model.
struct Checkpoint {
  static constexpr int64_t kGroupsOfState = 3;

  RunState run;
  ModelSpec spec;
  std::optional<Calibration> calibration;  // Version 2 has none.
  SyncController::State sync;

  // Its description, in a file or for other ranks.
  std::string Encode() const;
  static Checkpoint Decode(const std::string& description);

  TensorWriter Begin(const Path& file) const;
  TensorFile Open(const Path& file);  // Takes the file's description.
};

}  // namespace mqgnn
