#pragma once

#include <span>
#include <vector>

#include "partition/input_graph.h"

namespace mqgnn {

// Each node's in-neighbours, sorted, without repeats or loops.
struct Adjacency {
  std::vector<int64_t> offsets{0};
  std::vector<Vertex> neighbors;

  int64_t nodes() const { return std::ssize(offsets) - 1; }
  int64_t edges() const { return std::ssize(neighbors); }
  int64_t degree(int64_t node) const { return offsets[node + 1] - offsets[node]; }
  std::span<const Vertex> of(int64_t node) const {
    return std::span(neighbors).subspan(offsets[node], degree(node));
  }
};

struct CleanedEdges {
  Adjacency adjacency;
  int64_t repeats = 0;  // Edges that the input had already listed in the same direction.
  int64_t loops = 0;
};

CleanedEdges BuildAdjacency(const InputGraph& graph);

// The same graph with the reverse of every edge.
Adjacency Symmetrize(const Adjacency& directed);

}  // namespace mqgnn
