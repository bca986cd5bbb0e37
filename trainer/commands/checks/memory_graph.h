#pragma once

#include "common/graph/dist_graph.h"

namespace mqgnn {

struct MemoryGraphShape {
  int64_t nodes = 400;
  int64_t mean_degree = 8;
  int64_t features = 7;
  int64_t classes = 3;
  int64_t relations = 0;
  bool weighted = false;  // A fifth of the weights are 0.
  bool halves = false;    // Whether the features are float16. They are then cut to its precision.
  int64_t edge_features = 0;
};

// A random directed graph of one part, which needs no file. Its degrees are skewed both ways: node
// 1 is a hub, and every 17th node has no in-edges. All nodes train, and a node's class shows in its
// features. Ordinals run against the ids.
class MemoryGraph {
 public:
  explicit MemoryGraph(const MemoryGraphShape& shape);

  DistGraph Open() const { return {info_, {part_}}; }

 private:
  GraphInfo info_;
  std::shared_ptr<Part> part_;
};

inline DistGraph MakeMemoryGraph(const MemoryGraphShape& shape) {
  return MemoryGraph(shape).Open();
}

}  // namespace mqgnn
