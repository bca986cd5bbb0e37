#include "partition/methods/rebalance.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace mqgnn {
namespace {

std::vector<int64_t> Loads(std::span<const Vertex> nodes, int parts, const Assignment& assignment) {
  std::vector<int64_t> loads(parts);
  for (const Vertex node : nodes) ++loads[assignment[node]];
  return loads;
}

// `nodes` by how many more neighbours they have inside their part than outside, fewest first.
std::vector<Vertex> LoosestFirst(const Adjacency& graph, std::span<const Vertex> nodes,
                                 const Assignment& assignment) {
  std::vector<std::pair<int64_t, Vertex>> ties;
  for (const Vertex node : nodes) {
    const auto inside = std::ranges::count(graph.of(node), assignment[node],
                                           [&](Vertex other) { return assignment[other]; });
    ties.emplace_back(2 * inside - graph.degree(node), node);
  }
  std::ranges::sort(ties);
  std::vector<Vertex> sorted(ties.size());
  std::ranges::transform(ties, sorted.begin(), [](const auto& tie) { return tie.second; });
  return sorted;
}

// The part below `limit` that holds most of the node's neighbours, or else the lightest.
int32_t BestTarget(std::span<const Vertex> neighbors, const Assignment& assignment,
                   const std::vector<int64_t>& loads, int64_t limit) {
  std::map<int32_t, int64_t> ties;
  for (const Vertex other : neighbors) {
    if (loads[assignment[other]] < limit) ++ties[assignment[other]];
  }
  if (ties.empty()) return static_cast<int32_t>(std::ranges::min_element(loads) - loads.begin());
  return std::ranges::max_element(ties, {}, [](const auto& tie) { return tie.second; })->first;
}

// Evens out how many of `counted` each part has, by moving only `movable` ones.
void Level(const Adjacency& graph, std::span<const Vertex> counted, std::span<const Vertex> movable,
           int parts, Assignment& assignment) {
  std::vector<int64_t> loads = Loads(counted, parts, assignment);
  const int64_t total = std::ssize(counted);
  const int64_t limit = std::max(CeilDiv(total, parts), total * 105 / 100 / parts);
  if (std::ranges::max(loads) <= limit) return;
  for (const Vertex node : LoosestFirst(graph, movable, assignment)) {
    if (loads[assignment[node]] <= limit) continue;
    --loads[assignment[node]];
    assignment[node] = BestTarget(graph.of(node), assignment, loads, limit);
    ++loads[assignment[node]];
  }
}

void FillEmptyParts(const Adjacency& graph, std::span<const Vertex> all, int parts,
                    Assignment& assignment) {
  std::vector<int64_t> loads = Loads(all, parts, assignment);
  auto empty = std::ranges::find(loads, 0);
  if (empty == loads.end()) return;
  for (const Vertex node : LoosestFirst(graph, all, assignment)) {
    if (loads[assignment[node]] < 2) continue;
    --loads[assignment[node]];
    assignment[node] = static_cast<int32_t>(empty - loads.begin());
    *empty = 1;
    empty = std::find(empty, loads.end(), 0);
    if (empty == loads.end()) return;
  }
}

}  // namespace

void Rebalance(const Adjacency& symmetric, std::span<const Vertex> training, int parts,
               Assignment& assignment) {
  std::vector<Vertex> all(symmetric.nodes());
  std::iota(all.begin(), all.end(), 0);
  std::vector<Vertex> others;
  std::ranges::set_difference(all, training, std::back_inserter(others));
  Level(symmetric, training, training, parts, assignment);
  Level(symmetric, all, others, parts, assignment);
  FillEmptyParts(symmetric, all, parts, assignment);
}

}  // namespace mqgnn
