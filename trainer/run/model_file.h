#pragma once

#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/graph/graph_info.h"
#include "trainer/models/model_spec.h"

namespace mqgnn {

inline constexpr int kModelFormatVersion = 3;

// A model with all that is needed to apply it to a graph.
struct TrainedModel {
  ModelSpec spec;
  std::vector<std::string> label_names;
  std::vector<std::string> feature_names;  // Empty if the input did not name them.
  bool directed = false;
  std::vector<Transform> transforms;
  std::vector<float> weights;
  Calibration calibration;
  // The node types that it labels, or that its links join. Empty names in a graph without types.
  std::vector<std::string> target_types = {""};
  std::vector<std::string> ids;  // Of the nodes with embeddings, in the order of their rows.

  // Throws InputError unless `graph` is prepared as the training graph was.
  void CheckFits(const GraphInfo& graph) const;
};

// Of all node types in turn, with empty texts where the input did not name them. Empty if it named
// none.
std::vector<std::string> FeatureNamesOf(const GraphInfo& graph);

// The file is safetensors, with the rest in its metadata. It is synced, and not staged.
void SaveModel(const TrainedModel& model, const Path& file);

// Throws InputError, naming the file, if it is damaged or from a later version.
TrainedModel LoadModel(const Path& file);
TrainedModel DecodeModel(std::string_view content, const std::string& file);

}  // namespace mqgnn
