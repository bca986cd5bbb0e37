#include "trainer/data/batch.h"

namespace mqgnn {

Targets Targets::TakeFrom(Seeds& seeds) {
  Targets targets{.labels = std::move(seeds.labels),
                  .values = std::move(seeds.targets),
                  .readout = {.forward = std::move(seeds.readout)},
                  .count = seeds.count,
                  .global_count = seeds.global_count};
  if (!targets.readout.forward.offsets.empty())
    targets.readout.backward = Transpose(targets.readout.forward);
  return targets;
}

Footprint Batch::Measure(std::span<const LayerShape> layers) const {
  // An address for each input row, and perhaps a row of the matrix that picks it.
  Footprint size{.structure = blocks[0].nodes.bytes() * (layers[0].fused() ? 1 : 3)};
  for (const Aggregation& plan : aggregations)
    size.structure += plan.forward.bytes() + plan.backward.bytes();
  size.structure += targets.readout.forward.bytes() + targets.readout.backward.bytes();
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const Block& block = blocks[layer];
    const LayerShape& shape = layers[layer];
    const int64_t floats =
        shape.fused() ? shape.aggregated_width() + shape.output_width : shape.destination_floats;
    size.structure += block.bytes();
    size.activations +=
        2 * int64_t{sizeof(float)} *
        (block.num_destinations() * floats + block.num_sources() * shape.source_floats);
  }
  size.activations += targets.HeadBytes(layers.back().output_width);
  return size;
}

}  // namespace mqgnn
