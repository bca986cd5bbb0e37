#include "partition/methods/rebalance.h"

#include <algorithm>
#include <map>

namespace mqgnn {
namespace {

using Filter = std::function<bool(int64_t node)>;

std::vector<int64_t> Loads(const Filter& counted, int parts, const Assignment& assignment) {
  std::vector<int64_t> loads(parts);
  for (int64_t node = 0; node < std::ssize(assignment); ++node) {
    loads[assignment[node]] += counted(node) ? 1 : 0;
  }
  return loads;
}

struct Tie {
  int32_t strength;  // How many more neighbours the node has inside its part than outside.
  Vertex node;

  auto operator<=>(const Tie&) const = default;
};

std::vector<Tie> LoosestFirst(const Adjacency& graph, const Filter& wanted,
                              const Assignment& assignment) {
  std::vector<Tie> ties;
  graph.Scan("balancing the parts", [&](const ListBlock& block) {
    for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
      if (!wanted(node)) continue;
      const auto inside = std::ranges::count(block.of(node), assignment[node],
                                             [&](Vertex other) { return assignment[other]; });
      const int64_t strength =
          std::clamp<int64_t>(2 * inside - graph.degree(node), INT32_MIN, INT32_MAX);
      ties.push_back({static_cast<int32_t>(strength), static_cast<Vertex>(node)});
    }
  });
  std::ranges::sort(ties);
  return ties;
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
void EvenOut(const Adjacency& graph, const Filter& counted, const Filter& movable, int parts,
             Assignment& assignment) {
  std::vector<int64_t> loads = Loads(counted, parts, assignment);
  int64_t total = 0;
  for (const int64_t load : loads) total += load;
  const int64_t limit = std::max(CeilDiv(total, parts), total * 105 / 100 / parts);
  if (std::ranges::max(loads) <= limit) return;
  ListBlock list;
  for (const auto [strength, node] : LoosestFirst(graph, movable, assignment)) {
    if (loads[assignment[node]] <= limit) continue;
    --loads[assignment[node]];
    graph.Read({node, node + int64_t{1}}, list);
    assignment[node] = BestTarget(list.neighbors, assignment, loads, limit);
    ++loads[assignment[node]];
  }
}

void FillEmptyParts(const Adjacency& graph, const Filter& all, int parts, Assignment& assignment) {
  std::vector<int64_t> loads = Loads(all, parts, assignment);
  auto empty = std::ranges::find(loads, 0);
  if (empty == loads.end()) return;
  for (const auto [strength, node] : LoosestFirst(graph, all, assignment)) {
    if (loads[assignment[node]] < 2) continue;
    --loads[assignment[node]];
    assignment[node] = static_cast<int32_t>(empty - loads.begin());
    *empty = 1;
    empty = std::find(empty, loads.end(), 0);
    if (empty == loads.end()) return;
  }
}

}  // namespace

void Rebalance(const Adjacency& symmetric, std::span<const int8_t> splits, int parts,
               Assignment& assignment) {
  const Filter all = [](int64_t) { return true; };
  const Filter trains = [&](int64_t node) { return splits[node] == Index(Split::kTrain); };
  EvenOut(symmetric, trains, trains, parts, assignment);
  EvenOut(symmetric, all, std::not_fn(trains), parts, assignment);
  FillEmptyParts(symmetric, all, parts, assignment);
}

}  // namespace mqgnn
