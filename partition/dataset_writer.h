#pragma once

#include <string>

#include "common/base/files.h"
#include "partition/methods/method.h"

namespace mqgnn {

struct PartitionedGraph {
  const InputGraph& input;  // With normalised splits.
  const Adjacency& edges;
  const Assignment& assignment;
  int parts = 1;
  bool directed = false;
  std::string method;
};

// Writes the parts and the manifest into a new folder, and syncs them. Features are streamed.
GraphInfo WriteDataset(const PartitionedGraph& graph, const Path& folder);

}  // namespace mqgnn
