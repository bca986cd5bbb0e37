#pragma once

#include <span>
#include <string>
#include <vector>

#include "partition/adjacency.h"

namespace mqgnn {

struct PartitionProblem {
  const Adjacency& stored;  // The edges that the parts will hold.
  bool directed = false;    // Whether `stored` may lack reverse edges.
  std::span<const Vertex> training;
  int parts = 1;
  int64_t seed = 0;
};

// Each node's part.
using Assignment = std::vector<int32_t>;

std::vector<std::string> MethodNames();

// Runs the method of that name. No part is left empty, so more parts than nodes are refused.
Assignment AssignParts(const std::string& name, const PartitionProblem& problem);

}  // namespace mqgnn
