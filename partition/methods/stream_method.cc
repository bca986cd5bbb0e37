#include "partition/methods/stream_method.h"

#include "partition/edge_sorter.h"
#include "partition/large_table.h"
#include "partition/methods/metis_method.h"
#include "partition/methods/propagation.h"

namespace mqgnn {
namespace {

constexpr int64_t kFewestNodesPerPart = 64;

Assignment CutCoarser(const Level& level) {
  const int64_t nodes = level.graph.nodes();
  const bool coarse_enough =
      !level.loads.empty() && MetisIsQuick(level.problem, nodes, level.graph.edges());
  if (coarse_enough || nodes <= kFewestNodesPerPart * level.problem.parts) {
    return ByMetisOnSample(level);
  }
  Clusters clusters = FindClusters(level);
  if (clusters.count > nodes / 4 * 3) return ByMetisOnSample(level);
  const Adjacency graph = Contract(level, clusters);
  const Assignment parts =
      ByStream({level.problem, graph, level.LoadsOf(clusters.of, clusters.count)});
  for (int32_t& cluster : clusters.of) cluster = parts[static_cast<uint32_t>(cluster)];
  return std::move(clusters.of);
}

}  // namespace

Adjacency Contract(const Level& level, const Clusters& clusters) {
  const auto scan = [&](const EdgeVisitor& visit) {
    std::vector<Edge> edges;
    std::vector<float> weights;
    level.graph.Scan("contracting clusters", [&](const ListBlock& block) {
      edges.resize(block.neighbors.size());
      weights.resize(block.neighbors.size());
      VisitAhead(
          block.neighbors, [&](Vertex node) { return &clusters.of[node]; },
          [&](size_t at) {
            edges[at].source = static_cast<Vertex>(clusters.of[block.neighbors[at]]);
          });
      size_t kept = 0;
      for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
        const auto target = static_cast<Vertex>(clusters.of[node]);
        for (auto [at, end] = block.span(node); at < end; ++at) {
          const Vertex source = edges[at].source;
          edges[kept] = {source, target};
          weights[kept] = block.weight(at);
          kept += source != target ? 1 : 0;
        }
      }
      visit(std::span(edges).first(kept), std::span(weights).first(kept));
    });
  };
  const std::array sets = {EdgeSet{.scan = scan, .weighted = true}};
  return SortEdges(sets,
                   {.nodes = clusters.count,
                    .nodes_held = level.problem.stored.nodes(),
                    .repeats = Repeats::kSum,
                    .activity = "sorting the clusters' edges"},
                   level.problem.workspace)
      .adjacency;
}

Assignment ByStream(const Level& level) {
  Assignment assignment = CutCoarser(level);
  Refine(level, assignment);
  return assignment;
}

}  // namespace mqgnn
