#pragma once

#include <vector>

#include "common/sampling/sampler.h"
#include "trainer/pipeline/batch.h"
#include "trainer/pipeline/batch_plan.h"
#include "trainer/pipeline/device_feed.h"
#include "trainer/pipeline/examples.h"
#include "trainer/pipeline/favourite_rows.h"
#include "trainer/pipeline/footprint.h"
#include "trainer/pipeline/input_rows.h"
#include "trainer/pipeline/kept_blocks.h"

namespace mqgnn {

struct StageOptions {
  std::vector<LayerShape> layers;
  InputPlan input;
  int64_t seed = 0;
  int64_t reuse_epochs = 1;
  int64_t reuse_bytes = 0;     // For blocks that are kept meanwhile.
  int64_t first_step = 0;      // Of the run, from which the stages count theirs.
  int64_t memory = INT64_MAX;  // For the step being computed and all batches in the queues.
  int64_t queue_depth = 0;     // The least that must fit.
  FetchOptions fetch;
  DeviceFeed* device = nullptr;  // Null to compute on the host.
};

// A batch with only its examples, which it takes from `seeds`. Their nodes stay there.
Batch BatchOf(Seeds& seeds, RandomKey dropout_key);

// The work of the pipeline's two preparing stages. Safe to call from many threads.
class Stages {
 public:
  // The references must outlive this object.
  Stages(const DistGraph& graph, const Sampler& sampler, const Examples& training,
         StageOptions options);

  // The nodes whose rows a step reads. This and the next are for stages without a device.
  Array<NodeId> Inputs(int64_t step);

  // Samples a step, to tell how many rows it reads, and the most memory that it can need.
  struct Size {
    int64_t inputs = 0;
    Footprint bytes;
  };
  Size Measure(int64_t step);

  // Stage 3: draws a step's blocks, and lays out their aggregations.
  Batch Sample(int64_t step);

  // Stage 4: finds the input rows, fetching those that are not mapped, and queues the copies to
  // the device. It first refuses a batch that would not fit in memory, stating the bytes.
  void Gather(Batch& batch);

 private:
  Batch Draw(int64_t step);
  void Fetch(Batch& batch, Footprint size, std::span<const NodeId> nodes,
             std::span<const float* const> held) const;
  void GatherOnDevice(Batch& batch, DeviceFeed& device);
  // For each node, where a cache that the graph does not know has its row; or empty.
  Array<const float*> HeldRows(Batch& batch, std::span<const NodeId> nodes);

  const DistGraph& graph_;
  const Sampler& sampler_;
  const Examples& training_;
  StageOptions options_;
  BatchPlan plan_;
  KeptBlocks kept_;
  std::once_flag first_favourites_;
  std::optional<FavouriteRows> favourites_;
};

}  // namespace mqgnn
