#pragma once

#include "common/sampling/event_code.h"
#include "common/sampling/sampler.h"

namespace mqgnn {

struct Recalled;

// Neighbour sampling as of each seed's time. A row stands for a node at a time, which is that of
// the seed that reached it, so examples of one time share their rows. The seeds may repeat.
class HistorySampler final : public Sampler {
 public:
  HistorySampler(const DistGraph& graph, SamplerOptions options);

  std::vector<Block> Sample(std::span<const NodeId> seeds, const BatchKeys& keys) const override;
  // The keys have the destinations' times.
  Block SampleHop(std::span<const NodeId> destinations, int hop, const BatchKeys& keys,
                  SourceRows rows) const override;

  // Of the last block's `pair_rows`: the summary of the pair's own events in each direction, and
  // how many of their drawn neighbours the two ends share.
  static int64_t PairWidth(const GraphInfo& graph);

 private:
  // What the rows of a block's sources stand for.
  enum class Sources : uint8_t { kEdges, kNodes, kNodesAtTimes };

  EventOptions DrawAt(int hop, const BatchKeys& keys) const;
  Block Draw(std::span<const NodeId> destinations, int hop_number, const BatchKeys& keys,
             Sources rows, bool inputs) const;
  void ListEdges(const Recalled& hop, bool inputs, Block& block, Array<NodeId>& sources) const;
  void CountDegrees(const Recalled& hop, std::span<const NodeId> sources, Block& block) const;
  void DescribePairs(const Recalled& hop, std::span<const Row> pairs, Block& block) const;

  const DistGraph& graph_;
  SamplerOptions options_;
  EventCode code_;
  std::vector<bool> from_features_;  // By edge type: whether its sources have features.
};

}  // namespace mqgnn
