#pragma once

#include <string>

#include "common/base/files.h"
#include "partition/methods/method.h"

namespace mqgnn {

struct PartitionedGraph {
  const InputGraph& input;
  const Adjacency& edges;
  const Assignment& assignment;
  int parts = 1;
  std::string method;
};

// Writes the parts and the manifest into a new folder, and syncs them. Each pass over the edges or
// a column serves as many parts as the memory has room for.
GraphInfo WriteDataset(const PartitionedGraph& graph, const Path& folder,
                       const Workspace& workspace);

}  // namespace mqgnn
