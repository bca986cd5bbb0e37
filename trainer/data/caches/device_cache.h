#pragma once

#include <vector>

#include "common/comm/communicator.h"
#include "common/graph/dist_graph.h"
#include "common/kernels/views.h"

namespace mqgnn {

// Feature rows that stay on the GPU for a whole run: all of them, or the hot ones. Those may be
// spread over the GPUs of a host, whose kernels then read each other's memory.
//
// If all features are stored as float16, a GPU keeps them so. The addresses that it gives are then
// marked, as are those of rows on the host, and must pass BringRows.
class DeviceCache {
 public:
  DeviceCache() = default;

  // What a row of that width takes on a GPU.
  static int64_t RowBytes(const DistGraph& graph, int64_t width);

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
  bool has_all(const DistGraph& graph) const;  // Of its dense rows.
  int64_t own_bytes() const { return own_.bytes(); }

  // Gives a GPU the address of every node's row, which takes 8 bytes for each unless the cache is
  // one table. The rows that it lacks are pinned where they are mapped. If that cannot be done,
  // nothing changes.
  void IndexAll(Stream& stream, const DistGraph& graph);

  // The rows by internal id, if a kernel can find all of them. The width is not theirs.
  std::optional<RowsView> by_node() const {
    if (table_.data != nullptr) return table_;
    return addresses_.empty() ? std::nullopt
                              : std::optional(RowsView{.addresses = addresses_.data()});
  }
  bool marks() const { return halves_ || !pins_.empty(); }  // Whether any of those is marked.

  // For each node, where its row is on the device, or null. Safe to call from many threads.
  Array<const float*> Locate(std::span<const NodeId> nodes) const;

 private:
  int64_t FloatsOf(const DistGraph& graph, NodeId node) const;
  int64_t FloatsOf(const DistGraph& graph, std::span<const NodeId> nodes) const;
  const float* Marked(const float* rows) const;
  void UploadRows(Stream& stream, const DistGraph& graph, std::span<const NodeId> nodes);
  void MakeIndex(const DistGraph& graph, std::span<const FeatureCache::Shard> shards);

  bool halves_ = false;
  Array<float> own_;
  Array<float>* kept_ = nullptr;  // A second owner of a shared `own_`.
  std::vector<std::shared_ptr<void>> mapped_;
  RowsView table_;
  int64_t nodes_ = 0;
  FeatureCache index_;
  Array<const float*> addresses_;
  std::vector<std::shared_ptr<void>> pins_;
};

}  // namespace mqgnn
