#pragma once

#include "trainer/data/batch.h"
#include "trainer/infer/layerwise.h"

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
  int64_t rows() const {
    return batch_.blocks.empty() ? INT64_MAX : batch_.blocks[0].num_destinations();
  }

  // A row for each target. It may be called once.
  Array<float> Compute(std::span<const float> weights);

 private:
  std::vector<Block> Draw() const;  // Empty if they are too large.

  const DistGraph* graph_;
  const Model* model_;
  Array<NodeId> targets_;
  InferenceOptions options_;
  Batch batch_;
};

}  // namespace mqgnn
