#pragma once

#include <array>
#include <vector>

#include "partition/methods/method.h"

namespace mqgnn {

// What is balanced over parts.
struct Load {
  int64_t edges = 0;
  uint32_t nodes = 0;
  uint32_t train = 0;

  Load& operator+=(const Load& other) {
    return *this = {edges + other.edges, nodes + other.nodes, train + other.train};
  }
  Load& operator-=(const Load& other) {
    return *this = {edges - other.edges, nodes - other.nodes, train - other.train};
  }

  // Whether `added` can join this. What it does not bring cannot stand in its way.
  bool Admits(const Load& added, const Load& limit) const {
    return nodes + added.nodes <= limit.nodes &&
           (added.edges == 0 || edges + added.edges <= limit.edges) &&
           (added.train == 0 || train + added.train <= limit.train);
  }

  // A `factor` of each, rounded up.
  Load Times(double factor) const;
};

// A symmetric graph without loops: the problem's own, or one whose nodes are clusters of it.
struct Level {
  const PartitionProblem& problem;
  const Adjacency& graph;
  std::vector<Load> loads;        // Empty for the problem's own.
  std::span<const int64_t> work;  // If given, each node's in place of its edges.

  Load LoadOf(int64_t node) const {
    if (!loads.empty()) return loads[node];
    return {work.empty() ? problem.stored.degree(node) : work[node], 1,
            problem.splits[node] == Index(Split::kTrain) ? 1U : 0U};
  }
  Load Total() const;

  // By label, of which there are `count`.
  std::vector<Load> LoadsOf(std::span<const int32_t> labels, int64_t count) const;
};

}  // namespace mqgnn
