#pragma once

#include <bit>

#include "common/base/array.h"
#include "common/base/error.h"
#include "common/base/ids.h"

namespace mqgnn {

// Numbers distinct nodes 0, 1, 2... in order of first appearance. An open-addressing hash table,
// so its size follows the batch and not the graph.
class NodeIndex {
 public:
  // At most `most` distinct nodes may be inserted.
  explicit NodeIndex(int64_t most)
      : slots_(static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * most + 2)), kEmpty),
        shift_(64 - std::countr_zero<uint64_t>(slots_.size())),
        nodes_(Narrow<int32_t>(most, "the number of nodes in a batch")) {}

  Row Insert(NodeId node) {
    int64_t at = Home(node);
    for (; slots_[at] != kEmpty; at = (at + 1) & (slots_.size() - 1)) {
      if (nodes_[Index(slots_[at])] == node) return slots_[at];
    }
    nodes_[count_] = node;
    return slots_[at] = Row{count_++};
  }

  // The same for many, and faster: it requests the table's memory ahead.
  void Insert(std::span<const NodeId> nodes, std::span<Row> rows) {
    constexpr size_t kAhead = 16;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (i + kAhead < nodes.size()) __builtin_prefetch(&slots_[Home(nodes[i + kAhead])]);
      rows[i] = Insert(nodes[i]);
    }
  }

  // The distinct nodes by row. Taking them ends the index's use.
  std::span<const NodeId> nodes() const { return nodes_.span().first(count_); }
  Array<NodeId> TakeNodes() {
    nodes_.Truncate(count_);
    return std::move(nodes_);
  }

 private:
  static constexpr Row kEmpty{-1};

  int64_t Home(NodeId node) const {
    return static_cast<int64_t>((Index(node) * uint64_t{0x9E3779B97F4A7C15}) >> shift_);
  }

  Array<Row> slots_;
  int shift_;
  Array<NodeId> nodes_;
  int32_t count_ = 0;
};

}  // namespace mqgnn
