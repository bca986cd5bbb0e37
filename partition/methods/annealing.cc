#include "partition/methods/annealing.h"

#include <algorithm>
#include <cmath>

#include "common/base/random.h"
#include "partition/methods/metis_method.h"
#include "partition/methods/propagation.h"
#include "partition/methods/stream_method.h"

namespace mqgnn {
namespace {

constexpr int64_t kMostVisits = int64_t{1} << 29;  // Of edges and of parts, in all sweeps.
constexpr int64_t kMostSweeps = 1000;

double CutOf(const Level& level, const Assignment& assignment) {
  double cut = 0;
  level.graph.Scan("weighing the cut", [&](const ListBlock& block) {
    for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
      for (auto [at, end] = block.span(node); at < end; ++at)
        cut += assignment[block.neighbors[at]] != assignment[node] ? block.weight(at) : 0;
    }
  });
  return cut;
}

// What no part should exceed: the usual bound, or what one already has.
Load LimitFor(const Level& level, const Assignment& assignment) {
  Load limit = level.Total().Times(kAllowedImbalance / level.problem.parts);
  for (const Load& load : level.LoadsOf(assignment, level.problem.parts)) {
    limit = {std::max(limit.edges, load.edges), std::max(limit.nodes, load.nodes),
             std::max(limit.train, load.train)};
  }
  return limit;
}

// Each cluster gets the part of most of its nodes, by Boyer and Moore's vote.
Assignment PartsOf(const Clusters& clusters, const Assignment& assignment) {
  Assignment parts(clusters.count);
  std::vector<int64_t> leads(clusters.count);
  for (size_t node = 0; node < assignment.size(); ++node) {
    const auto cluster = static_cast<uint32_t>(clusters.of[node]);
    if (leads[cluster] == 0) parts[cluster] = assignment[node];
    leads[cluster] += parts[cluster] == assignment[node] ? 1 : -1;
  }
  return parts;
}

// Each sweep offers every node another part. The temperature falls evenly to 0, from where a
// typical loss is taken once in twenty offers; more heat would melt the cut that it was given.
void Cool(const Level& level, const Load& limit, Assignment& assignment) {
  const int64_t nodes = level.graph.nodes();
  const int parts = level.problem.parts;
  ListBlock all;
  level.graph.Read({0, nodes}, all);
  std::vector<float> ties(nodes * parts);  // The weight of a node's edges into each part.
  const auto tie = [&](int64_t node, int part, float sign) {
    for (auto [at, end] = all.span(node); at < end; ++at)
      ties[int64_t{all.neighbors[at]} * parts + part] += sign * all.weight(at);
  };
  for (int64_t node = 0; node < nodes; ++node) tie(node, assignment[node], 1);
  const auto loss = [&](int64_t node, int to) {
    return ties[node * parts + assignment[node]] - ties[node * parts + to];
  };
  double typical = 0;
  for (int64_t node = 0; node < nodes; ++node)
    typical += std::abs(loss(node, (assignment[node] + 1) % parts)) / static_cast<double>(nodes);

  std::vector<Load> loads = level.LoadsOf(assignment, parts);
  const int64_t sweeps = std::min(kMostSweeps, kMostVisits / (nodes + level.graph.edges() / 4 + 1));
  for (int64_t sweep = 1; sweep <= sweeps; ++sweep) {
    const RandomKey key =
        RandomKey::For(Purpose::kPartition, level.problem.seed).With(-2).With(sweep);
    const double temperature = typical / 3 * (1 - static_cast<double>(sweep) / sweeps);
    for (int64_t node = 0; node < nodes; ++node) {
      const int from = assignment[node];
      const auto to = static_cast<int>((from + 1 + key.Below(parts - 1, 2 * node)) % parts);
      const Load load = level.LoadOf(node);
      if (loss(node, to) >= -temperature * std::log1p(-key.Uniform(2 * node + 1)) ||
          !loads[to].Admits(load, limit))
        continue;
      tie(node, from, -1);
      tie(node, to, 1);
      loads[from] -= load;
      loads[to] += load;
      assignment[node] = to;
    }
  }
}

}  // namespace

void Anneal(const Level& level, Assignment& assignment) {
  const PartitionProblem& problem = level.problem;
  Clusters clusters = FindClusters(level);
  const Adjacency graph = Contract(level, clusters);
  if (!MetisIsQuick(problem, clusters.count,
                    std::max(graph.edges(), clusters.count * problem.parts)))
    return;
  const Load limit = LimitFor(level, assignment);
  Assignment parts = PartsOf(clusters, assignment);
  Cool({problem, graph, level.LoadsOf(clusters.of, clusters.count)}, limit, parts);
  Assignment found = std::move(clusters.of);
  for (int32_t& cluster : found) cluster = parts[static_cast<uint32_t>(cluster)];
  Refine(level, found);
  const auto fits = [&](const Load& load) { return Load().Admits(load, limit); };
  if (std::ranges::all_of(level.LoadsOf(found, problem.parts), fits) &&
      CutOf(level, found) < CutOf(level, assignment))
    assignment = std::move(found);
}

}  // namespace mqgnn
