#pragma once

#include <span>

#include "trainer/pipeline/batch.h"

namespace mqgnn {

// The bytes that one batch takes, and what follows for queues of some depth.
struct Footprint {
  // Of a head: the rows that it picks, their products, and a gradient of each.
  static int64_t OfHead(const Batch& batch, int64_t width) {
    return 4 * batch.readout.forward.offsets.size() * width * int64_t{sizeof(float)};
  }

  // Without feature rows.
  static Footprint Of(const Batch& batch, std::span<const LayerShape> layers) {
    Footprint size{.structure = batch.blocks[0].nodes.bytes()};  // An address for each input row.
    for (const Aggregation& plan : batch.aggregations)
      size.structure += plan.forward.bytes() + plan.backward.bytes();
    size.structure +=
        batch.gather.bytes() + batch.readout.forward.bytes() + batch.readout.backward.bytes();
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      const Block& block = batch.blocks[layer];
      const LayerShape& shape = layers[layer];
      const int64_t floats =
          shape.fused() ? shape.aggregated_width() + shape.output_width : shape.destination_floats;
      size.structure += block.bytes();
      size.activations +=
          2 * int64_t{sizeof(float)} *
          (block.num_destinations() * floats + block.num_sources() * shape.source_floats);
    }
    size.activations += OfHead(batch, layers.back().output_width);
    return size;
  }

  // The slots of both queues, of the batch being computed, and of those that the device has yet to.
  static int64_t Slots(int64_t depth) { return 2 * depth + 1 + kGpuStepsAhead + 1; }

  int64_t OnHost(int64_t depth) const {
    return activations + (2 * depth + 1) * structure + (depth + 1) * features;
  }

  // Sampling's scratch arrays are at most as large as what it makes, and a slot has room to spare.
  int64_t PerSlot() const { return (2 * structure + features) / 4 * 5; }
  // LibTorch keeps what it frees, and not every block fits again.
  int64_t OnDevice(int64_t depth) const { return 2 * activations + Slots(depth) * PerSlot(); }

  int64_t structure = 0;    // The blocks and their matrices.
  int64_t activations = 0;  // The rows that each layer computes, and a gradient of each.
  int64_t features = 0;     // Rows that are fetched or copied for it.
};

}  // namespace mqgnn
