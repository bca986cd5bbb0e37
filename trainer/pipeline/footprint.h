#pragma once

#include <span>

#include "trainer/pipeline/batch.h"

namespace mqgnn {

// The bytes that one batch takes, and what follows for queues of some depth.
struct Footprint {
  // Without feature rows.
  static Footprint Of(const Batch& batch, std::span<const LayerShape> layers) {
    Footprint size{.structure = batch.blocks[0].nodes.bytes()};  // An address for each input row.
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      const Block& block = batch.blocks[layer];
      const Aggregation& plan = batch.aggregations[layer];
      size.structure += block.nodes.bytes() + block.ordinals.bytes() + block.degrees.bytes() +
                        block.offsets.bytes() + block.sources.bytes() +
                        block.source_degrees.bytes() + plan.forward.bytes() + plan.backward.bytes();
      size.activations += block.num_destinations() * 2 * int64_t{sizeof(float)} *
                          (layers[layer].aggregated_width() + layers[layer].output_width);
    }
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
  int64_t activations = 0;  // Each layer's aggregated rows, its output, and a gradient of each.
  int64_t features = 0;     // Rows that are fetched or copied for it.
};

}  // namespace mqgnn
