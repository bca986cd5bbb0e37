#pragma once

#include <optional>
#include <string_view>

#include "common/graph/dist_graph.h"

namespace mqgnn {

// Finds nodes by the ids that the user gave them. It keeps 16 bytes for each: its internal id, and
// 88 bits of a hash, which stand for the text.
class NodeDirectory {
 public:
  explicit NodeDirectory(const DistGraph& graph);

  std::optional<NodeId> Find(int node_type, std::string_view id) const;

 private:
  using Entry = std::array<uint64_t, 2>;

  static Entry KeyOf(int node_type, std::string_view id);

  Array<Entry> entries_;  // Sorted.
};

}  // namespace mqgnn
