#pragma once

#include <atomic>
#include <bit>

#include "common/base/array.h"
#include "common/base/ids.h"

namespace mqgnn {

// Some of a graph's nodes, numbered in the order of their ids. It takes two bits for every node of
// the graph, so it stays in cache where a NodeIndex of as many would not.
class NodeBitmap {
 public:
  static int64_t Bytes(int64_t graph_nodes) { return 16 * CeilDiv(graph_nodes, 64); }

  NodeBitmap() = default;
  explicit NodeBitmap(int64_t graph_nodes) : words_(CeilDiv(graph_nodes, 64), 0) {}

  // Safe to call from many threads.
  void Add(std::span<const NodeId> nodes) {
    for (const NodeId node : nodes) {
      const std::atomic_ref word(words_[Index(node) >> 6]);
      if ((word.load(std::memory_order_relaxed) & BitOf(node)) == 0)
        word.fetch_or(BitOf(node), std::memory_order_relaxed);
    }
  }
  bool Has(NodeId node) const { return (words_[Index(node) >> 6] & BitOf(node)) != 0; }
  std::span<uint64_t> words() { return words_; }

  // After the last change. Returns the nodes in turn.
  Array<NodeId> Number() {
    before_ = Array<int64_t>(words_.size());
    int64_t count = 0;
    for (int64_t at = 0; at < words_.size(); ++at)
      before_[at] = std::exchange(count, count + std::popcount(words_[at]));
    Array<NodeId> nodes(count);
    for (int64_t at = 0, next = 0; at < words_.size(); ++at) {
      for (uint64_t bits = words_[at]; bits != 0; bits &= bits - 1)
        nodes[next++] = NodeId{64 * at + std::countr_zero(bits)};
    }
    return nodes;
  }
  // Of one that it has, after that.
  int64_t NumberOf(NodeId node) const {
    const int64_t at = Index(node) >> 6;
    const uint64_t word = words_[at];
    return before_[at] + (~word == 0 ? Index(node) & 63 : std::popcount(word & (BitOf(node) - 1)));
  }

 private:
  static uint64_t BitOf(NodeId node) { return uint64_t{1} << (Index(node) & 63); }

  Array<uint64_t> words_;
  Array<int64_t> before_;
};

}  // namespace mqgnn
