#pragma once

#include "common/graph/dist_graph.h"

namespace mqgnn {

// The targets of one type that some sources of one type are joined to. Each list ascends.
class KnownLinks {
 public:
  using Lists = std::vector<std::vector<Ordinal>>;

  // The arguments must outlive it.
  KnownLinks(const DistGraph& graph, std::span<const NodeId> by_ordinal, std::array<int, 2> types,
             std::span<const Ordinal> sources);

  // Each adds to a list for every source. Where links between the two types are held out, only
  // edges of their type count: a click must not rule out a purchase.
  void AddEdges(Lists& lists) const;
  void AddHeldOut(Split split, Lists& lists) const;

 private:
  using Visit = std::function<void(int64_t node, Ordinal other)>;
  using Reader = std::function<void(std::span<const NodeId>, const Visit&)>;

  // A node has only its in-edges, so those that leave a source are found among all targets'.
  void Add(const Reader& read, bool from_targets, Lists& lists) const;

  const DistGraph& graph_;
  std::span<const NodeId> by_ordinal_;
  std::array<int, 2> types_;
  std::span<const Ordinal> sources_;
};

}  // namespace mqgnn
