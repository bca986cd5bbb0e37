#pragma once

#include <optional>
#include <vector>

#include "common/device/device.h"
#include "common/graph/dist_graph.h"
#include "common/kernels/aggregation.h"
#include "common/sampling/block.h"
#include "trainer/pipeline/model_input.h"

namespace mqgnn {

class DeviceSlot;
struct Delivery;
struct PassPlan;

// One rank's share of one step, as it moves through the pipeline. Without seeds it has no blocks.
//
// For a GPU, the gathering stage leaves all that the model reads in the slot's device memory: the
// labels, targets, ordinals, matrices, typed rows and row addresses. Of the other arrays, only the
// sizes may be used.
struct Batch {
  Array<int64_t> labels;  // This and the next are as in Seeds.
  Array<float> targets;
  Aggregation readout;
  int64_t own_seeds = 0;     // Examples, whatever they are.
  int64_t global_seeds = 0;  // On all ranks together.
  RandomKey dropout_key;
  std::vector<Block> blocks;  // Input layer first, as is the next.
  std::vector<Aggregation> aggregations;
  std::shared_ptr<PassPlan> pass;  // In place of those two, where ranks exchange rows.
  FeatureRows features;            // Of the first block's sources; filled by the gathering stage.
  SparseMatrix gather;             // The identity, if the model wants those rows as a matrix.
  std::vector<TypedRows> typed;    // In their place, for a model with inputs by type.
  std::optional<NodeLottery> favourites;  // Those of the sampler, and then what holds their rows.
  std::shared_ptr<const void> favourite_rows;
  std::shared_ptr<Delivery> delivery;  // For a model in Python.
  int64_t loaded_rows = 0;  // Distinct input rows; not counted if they never pass the host.
  int64_t remote_bytes = 0;
  int64_t queued_bytes = 0;     // What such a batch holds in the two queues together.
  int64_t computing_bytes = 0;  // What it needs beside them, while it is computed.
  double sample_seconds = 0;
  double gather_seconds = 0;

  DeviceSlot* slot = nullptr;
  Event sent;               // Its arrays are on the device by then.
  int64_t device_hits = 0;  // Input rows that the device cache had, repeats included.
  int64_t bus_bytes = 0;    // Of the others.
};

}  // namespace mqgnn
