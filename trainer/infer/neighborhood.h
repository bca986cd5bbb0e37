#pragma once

#include "trainer/data/batch.h"
#include "trainer/data/device_feed.h"
#include "trainer/infer/layerwise.h"
#include "trainer/job/job.h"

namespace mqgnn {

// What Infer computes, cut into the pipeline's stages, for targets whose neighbourhood is small
// enough to hold at once. For any others, the last stage is all of Infer.
class Neighborhood {
 public:
  // The GPU of a job, which is to compute.
  struct Device {
    const Job& job;
    const DeviceGraph& graph;  // It serves only the job's own graph.
    std::span<const float> weights;
    BatchBuffer& buffer;  // For one Compute at a time.
  };

  // The sampling stage. The references must outlive it.
  Neighborhood(const DistGraph& graph, const Model& model, Array<NodeId> targets,
               InferenceOptions options, const Device* device = nullptr);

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

  bool on_jobs_graph() const { return device_ != nullptr && graph_ == &device_->job.graph; }

  const Device* device_;
  const DistGraph* graph_;
  const Model* model_;
  Array<NodeId> targets_;
  InferenceOptions options_;
  Batch batch_;
};

}  // namespace mqgnn
