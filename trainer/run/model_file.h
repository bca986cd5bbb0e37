#pragma once

#include <string>
#include <vector>

#include "common/comm/communicator.h"
#include "common/graph/graph_info.h"
#include "trainer/model/model_spec.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {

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
  // Of the nodes with embeddings, in the order of their rows. Each follows its length and a colon.
  std::string ids;

  // Whether it has seen each node as of that node's own time, and so must by default.
  bool takes_own_times() const {
    return spec.timed && spec.head == Head::kNone && calibration.learned.empty();
  }

  // Throws InputError unless `graph` is prepared as the training graph was.
  void CheckFits(const GraphInfo& graph) const;
};

// Of all node types in turn, with empty texts where the input did not name them. Empty if it named
// none.
std::vector<std::string> FeatureNamesOf(const GraphInfo& graph);

// The model's parameters, once with each prefix.
std::vector<Tensor> TensorsOf(const ModelSpec& spec, const std::vector<std::string>& prefixes);

// Its weights are the caller's to append, and then its ids.
TensorWriter BeginModel(const TrainedModel& model, const Path& file);

// Throws as a TensorFile does.
TrainedModel LoadModel(const Path& file);

// A collective: gives every rank the first one's.
void ShareModel(Communicator& comm, TrainedModel& model);

// Up to any that is damaged.
std::vector<std::string_view> SplitIds(std::string_view ids);

}  // namespace mqgnn
