#pragma once

#include "trainer/inference/layerwise.h"

namespace mqgnn {

// What Infer computes, cut into the pipeline's stages, for targets whose neighbourhood is small
// enough to hold at once. For any others, the last stage is all of Infer.
class Neighborhood {
 public:
  // The sampling stage. The references must outlive it.
  Neighborhood(const DistGraph& graph, const Model& model, Array<NodeId> targets,
               InferenceOptions options);

  // Without `server_sums`, it asks the graph only for plain rows.
  void Gather(bool server_sums);

  // Those of the first layer, as a measure of the work; INT64_MAX if they are not known.
  int64_t rows() const { return blocks_.empty() ? INT64_MAX : blocks_[0].num_destinations(); }

  // A row for each target. It may be called once.
  Array<float> Compute(std::span<const float> weights);

 private:
  bool Draw();
  int64_t BoundEdges(std::span<const NodeId> nodes, const SampleOptions& sampling,
                     int64_t enough) const;
  Array<float> ComputeLayer(int layer, RowsView input, std::span<const float> weights) const;

  const DistGraph* graph_;
  const Model* model_;
  Array<NodeId> targets_;
  InferenceOptions options_;
  int layers_;
  std::vector<Block> blocks_;           // Input layer first. Empty if they are too large.
  std::vector<SparseMatrix> matrices_;  // Of the fused layers.
  FeatureRows features_;
  std::vector<TypedRows> typed_;
};

}  // namespace mqgnn
