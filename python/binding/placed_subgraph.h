#pragma once

#include "python/binding/subgraph.h"
#include "trainer/data/examples.h"

namespace mqgnn {

// How PyTorch Geometric's loaders may draw.
struct PlacedRules {
  std::vector<std::vector<int>> fanouts;  // By hop, and then by edge type.
  bool disjoint = false;                  // Whether each seed gets a subgraph of its own.
  bool induced = false;                   // Whether it has all edges among the drawn nodes.
  bool replace = false;
  bool latest = false;
  bool by_weight = false;
  int walk = 0;  // If positive, the seeds are first joined by the nodes of walks of this length.
  bool weights = false;  // Whether to give the edges' own, and likewise these columns of theirs.
  std::vector<std::string> columns;
};

// A subgraph with `places`, and if it is disjoint with `trees`. The seeds may repeat, and each has
// a row of its own. Their `times` need the rule `disjoint`.
Subgraph SamplePlaced(const DistGraph& graph, const PlacedRules& rules, const Seeds& seeds,
                      RandomKey key);

}  // namespace mqgnn
