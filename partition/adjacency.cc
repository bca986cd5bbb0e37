#include "partition/adjacency.h"

#include <algorithm>
#include <numeric>

#include "common/base/parallel.h"

namespace mqgnn {
namespace {

// Groups sources by target, in the order met. `for_each_edge` passes every edge to its argument.
template <class ForEachEdge>
Adjacency GroupByTarget(int64_t nodes, ForEachEdge for_each_edge) {
  Adjacency grouped{.offsets = std::vector<int64_t>(nodes + 1)};
  for_each_edge([&](Edge edge) { ++grouped.offsets[edge.target + int64_t{1}]; });
  std::partial_sum(grouped.offsets.begin(), grouped.offsets.end(), grouped.offsets.begin());
  grouped.neighbors.resize(grouped.offsets.back());
  std::vector<int64_t> next = grouped.offsets;
  for_each_edge([&](Edge edge) { grouped.neighbors[next[edge.target]++] = edge.source; });
  return grouped;
}

}  // namespace

CleanedEdges BuildAdjacency(const InputGraph& graph) {
  CleanedEdges cleaned;
  Adjacency& lists = cleaned.adjacency;
  lists = GroupByTarget(graph.nodes, [&](auto take) {
    graph.scan_edges([&](std::span<const Edge> edges) { std::ranges::for_each(edges, take); });
  });
  ParallelFor(graph.nodes, 1024, [&](Range nodes) {
    for (int64_t node = nodes.begin; node < nodes.end; ++node) {
      std::sort(lists.neighbors.begin() + lists.offsets[node],
                lists.neighbors.begin() + lists.offsets[node + 1]);
    }
  });
  int64_t kept = 0;
  for (int64_t node = 0; node < graph.nodes; ++node) {
    const std::span<const Vertex> sources = lists.of(node);
    lists.offsets[node] = kept;
    for (const Vertex source : sources) {
      if (source == node) {
        ++cleaned.loops;
      } else if (kept > lists.offsets[node] && lists.neighbors[kept - 1] == source) {
        ++cleaned.repeats;
      } else {
        lists.neighbors[kept++] = source;
      }
    }
  }
  lists.offsets.back() = kept;
  lists.neighbors.resize(kept);
  return cleaned;
}

Adjacency Symmetrize(const Adjacency& directed) {
  // Filled in order of node, so its lists come out sorted.
  const Adjacency reverse = GroupByTarget(directed.nodes(), [&](auto take) {
    for (int64_t node = 0; node < directed.nodes(); ++node) {
      for (const Vertex source : directed.of(node)) {
        take({.source = static_cast<Vertex>(node), .target = source});
      }
    }
  });
  Adjacency both;
  both.offsets.reserve(directed.offsets.size());
  both.neighbors.reserve(2 * directed.edges());  // Pages that stay unused cost nothing.
  for (int64_t node = 0; node < directed.nodes(); ++node) {
    std::ranges::set_union(directed.of(node), reverse.of(node), std::back_inserter(both.neighbors));
    both.offsets.push_back(both.edges());
  }
  return both;
}

}  // namespace mqgnn
