#pragma once

#include <map>

#include "trainer/embed/spec.h"
#include "trainer/parallel/table/table.h"
#include "trainer/run/run_state.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {

// Stands for a node's type and id, or for a slot and its value, in any dataset.
using KeyName = std::array<uint64_t, 2>;

// A run of `embed` after some step, but for its table.
struct EmbeddingState {
  EmbeddingSpec spec;
  TableLayout table;
  int64_t slot_values = 0;  // Among its keys.
  RunState run;
  bool awaits_review = false;  // The validation of this step is still to come.
  std::vector<float> tower;    // Its weights, and then Adam's two moments.

  // Starts a model or a checkpoint, which have one format. The caller appends all names, all rows,
  // and then the tower.
  TensorWriter Begin(const Path& file) const;
};

class EmbeddingFile {
 public:
  explicit EmbeddingFile(const Path& file);  // Throws as a TensorFile does.

  const EmbeddingState& state() const { return state_; }
  void ReadNames(Range keys, KeyName* names) const;
  void ReadRows(Range keys, float* rows) const;

 private:
  int64_t StartOfRow(int64_t key) const;

  EmbeddingState state_;
  TensorFile file_;
};

// A collective: the state in the first rank's file.
EmbeddingState ShareState(Communicator& comm, const std::optional<EmbeddingFile>& file);

}  // namespace mqgnn
