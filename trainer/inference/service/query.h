#pragma once

#include <memory>
#include <vector>

#include "trainer/inference/service/deployment.h"

namespace mqgnn {

// What one request wants computed: a row for each of the seeds' examples.
struct Query {
  std::shared_ptr<const Deployment> deployment;
  std::shared_ptr<const DistGraph> extended;  // The graph with a new node, if it is about one.
  bool vectors = false;                       // In place of the model's outputs.
  std::vector<int> fanouts;
  Seeds seeds;  // Whose nodes may repeat.

  const DistGraph& graph() const { return extended ? *extended : deployment->graph(); }

  bool MergesWith(const Query& other) const {
    return &graph() == &other.graph() && vectors == other.vectors && fanouts == other.fanouts;
  }
};

}  // namespace mqgnn
