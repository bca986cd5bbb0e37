#pragma once

#include <atomic>

#include "common/graph/dist_graph.h"
#include "trainer/data/device_edges.h"
#include "trainer/parallel/table/executor.h"

namespace mqgnn {

// Walks of one length, end to end.
struct Walks {
  Array<Key> nodes;
  Array<uint32_t> degrees;
};

// Answers an executor's questions about edges: from a copy on its GPU if there is one, and else
// from the mapped parts and the servers. The answers are the same. Safe to call from many threads.
class WalkGraph {
 public:
  explicit WalkGraph(const DistGraph& graph) : graph_(graph) {}

  const DistGraph& graph() const { return graph_; }
  int64_t remote_bytes() const { return remote_bytes_; }

  void set_device_edges(std::optional<DeviceEdges> edges) { edges_ = std::move(edges); }
  bool on_device() const { return edges_.has_value(); }

  Array<EdgeAnswer> Ask(Executor& executor, std::span<const EdgeQuery> queries) const;

  // The rules' types, and the starts, are on the host.
  Walks Walk(Executor& executor, WalkRules rules, std::span<const int32_t> types,
             std::span<const WalkStart> starts) const;

 private:
  Array<EdgeAnswer> AskHere(std::span<const EdgeQuery> queries) const;
  Walks WalkHere(const WalkRules& rules, std::span<const WalkStart> starts) const;

  const DistGraph& graph_;
  std::optional<DeviceEdges> edges_;
  mutable std::atomic<int64_t> remote_bytes_ = 0;
};

}  // namespace mqgnn
