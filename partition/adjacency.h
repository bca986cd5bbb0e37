#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "partition/input_graph.h"

namespace mqgnn {

// The lists of consecutive nodes, in memory.
struct ListBlock {
  Range nodes;
  const int64_t* offsets = nullptr;  // Those of the whole graph.
  std::vector<Vertex> neighbors;
  std::vector<uint16_t> types;  // These two are empty if the graph has none.
  std::vector<float> weights;

  // Where a node's list is in the three above.
  Range span(int64_t node) const {
    return {offsets[node] - offsets[nodes.begin], offsets[node + 1] - offsets[nodes.begin]};
  }
  template <class T>
  std::span<const T> of(int64_t node, const std::vector<T>& values) const {
    return std::span(values).subspan(span(node).begin, span(node).size());
  }
  std::span<const Vertex> of(int64_t node) const { return of(node, neighbors); }
  float weight(int64_t at) const { return weights.empty() ? 1 : weights[at]; }
  std::vector<Edge> Edges() const;
};

// Each node's in-edges, in the order of docs/formats.md. Only the offsets are in
// memory. For one thread at a time.
struct Adjacency {
  std::vector<int64_t> offsets{0};
  std::unique_ptr<Spool> neighbors;
  std::unique_ptr<Spool> types;  // These two may be null.
  std::unique_ptr<Spool> weights;
  std::vector<std::unique_ptr<Spool>> columns;  // As in SortOptions.
  bool parallel = false;  // Whether an edge may be there twice, or out of its source's order.

  int64_t nodes() const { return std::ssize(offsets) - 1; }
  int64_t edges() const { return offsets.back(); }
  int64_t degree(int64_t node) const { return offsets[node + 1] - offsets[node]; }

  void Read(Range wanted, ListBlock& block) const;

  // Passes all nodes in order, and shows its progress as `activity`.
  void Scan(const std::string& activity, const std::function<void(const ListBlock&)>& visit) const;
};

}  // namespace mqgnn
