#pragma once

#include <vector>

#include "common/kernels/gpu_kernels.h"
#include "common/sampling/sampler.h"
#include "trainer/data/batch_buffers.h"

namespace mqgnn {

// Uniform neighbour sampling on a GPU that holds the whole topology. It draws what NeighborSampler
// draws. Its blocks are in a buffer, for whose stream the calling thread waits twice per hop. Safe
// to call from many threads.
class DeviceSampler {
 public:
  // Past this, choosing one node's edges keeps its thread busy for too long to pay.
  static constexpr int kLargestFastFanout = 128;

  // What the topology takes on the device; nothing if its ids would not fit in 32 bits.
  static std::optional<int64_t> Bytes(const GraphInfo& graph);

  // Copies the topology over. Of the options, it follows the fan-outs, the source degrees, the
  // input rows and the memory, which is the GPU's.
  DeviceSampler(Stream& stream, const DistGraph& graph, SamplerOptions options = {});

  // As Sampler::Sample, from `seeds` on the host.
  std::vector<Block> Sample(BatchBuffer& buffer, std::span<const NodeId> seeds,
                            const BatchKeys& keys) const;

  // As SampleBlock, from `destinations` on the device.
  Block SampleBlock(BatchBuffer& buffer, std::span<const NodeId> destinations,
                    const SampleOptions& options, SourceRows rows) const;

 private:
  SamplerOptions options_;
  Array<int64_t> offsets_;
  Array<uint32_t> sources_;
  Array<Ordinal> ordinals_;
};

// As PlanAggregations, for blocks on a GPU whose layers have no relations.
std::vector<LayerEdges> PlanAggregations(Gpu& gpu, std::span<const Block> blocks,
                                         std::span<const LayerShape> shapes, bool training = true);

}  // namespace mqgnn
