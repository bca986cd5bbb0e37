#pragma once

#include <vector>

#include "common/comm/communicator.h"
#include "common/graph/dist_graph.h"
#include "common/kernels/views.h"

namespace mqgnn {

// Feature rows that stay on the GPU for a whole run: all of them, or the hot ones. Those may be
// spread over the GPUs of a host, whose kernels then read each other's memory.
class DeviceCache {
 public:
  DeviceCache() = default;

  // Every row of a graph with one type of node.
  DeviceCache(Stream& stream, const DistGraph& graph);

  // The rows of some nodes that have features, on any device.
  DeviceCache(Stream& stream, const DistGraph& graph, std::span<const NodeId> nodes);

  // A collective: this rank stores the rows of `own`, and reads those of the other `sharers`, which
  // FindSharers must have given. Call Close.
  DeviceCache(Communicator& comm, Stream& stream, const DistGraph& graph,
              std::span<const NodeId> own, const std::vector<int>& sharers);

  // A collective: `candidates`, if they can all map each other's GPU memory, or else only this
  // rank. They must include it, and agree on the list.
  static std::vector<int> FindSharers(Communicator& comm, Device& device,
                                      const std::vector<int>& candidates);

  // A collective. A shard may be freed only when no rank maps it, so one that is not closed is kept
  // until the process ends.
  void Close(Communicator& comm);

  int64_t size() const { return table_.data != nullptr ? nodes_ : index_.size(); }
  int64_t own_bytes() const { return own_.bytes(); }

  // The rows by internal id, if it has all of them.
  std::optional<RowsView> table() const {
    return table_.data != nullptr ? std::optional(table_) : std::nullopt;
  }

  // For each node, where its row is on the device, or null. Safe to call from many threads.
  Array<const float*> Locate(std::span<const NodeId> nodes) const;

 private:
  Array<float> own_;
  Array<float>* kept_ = nullptr;  // A second owner of a shared `own_`.
  std::vector<std::shared_ptr<void>> mapped_;
  RowsView table_;
  int64_t nodes_ = 0;
  FeatureCache index_;
};

}  // namespace mqgnn
