#pragma once

#include <vector>

#include "common/graph/dist_graph.h"
#include "common/kernels/gpu_kernels.h"
#include "trainer/data/batch_buffers.h"

namespace mqgnn {

// Neighbour sampling on a GPU that holds the whole topology. It draws what NeighborSampler draws.
class DeviceSampler {
 public:
  // Past this, choosing one node's edges keeps its thread busy for too long to pay.
  static constexpr int kLargestFastFanout = 128;

  // What the topology takes on the device; nothing if its ids would not fit in 32 bits.
  static std::optional<int64_t> Bytes(const GraphInfo& graph);

  // Copies the topology over. `fanouts` run from the seeds outward. A hop that would not fit in
  // `memory` is refused.
  DeviceSampler(Stream& stream, const DistGraph& graph, std::vector<int> fanouts,
                bool source_degrees, int64_t memory = INT64_MAX);

  // As Sampler::Sample, from `seeds` on the host to blocks in the buffer. The calling thread waits
  // for the buffer's stream twice per hop. Safe to call from many threads.
  std::vector<Block> Sample(BatchBuffer& buffer, std::span<const NodeId> seeds,
                            RandomKey key) const;

 private:
  std::vector<int> fanouts_;
  bool source_degrees_;
  int64_t memory_;
  Array<int64_t> offsets_;
  Array<uint32_t> sources_;
  Array<Ordinal> ordinals_;
};

}  // namespace mqgnn
