#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/tables/workspace.h"
#include "partition/adjacency.h"

namespace mqgnn {

// The training job to cut a graph for.
struct SampledJob {
  std::vector<int> fanout = {15, 10};
  int64_t batch_size = 1024;
  std::optional<int64_t> epochs;  // To rehearse.
};

struct PartitionProblem {
  const Adjacency& stored;  // The edges that the parts will hold.
  bool simple = false;      // Whether `stored` has each edge's reverse, no loops and no weights.
  std::span<const int8_t> splits;
  int parts = 1;
  int64_t seed = 0;
  const Workspace& workspace;
  std::optional<SampledJob> job;  // If given, edges and nodes weigh what its batches draw of them.
  std::span<const int32_t>
      earlier;  // If given, it stands for any method: each node's part so far, or kNoPart.
};

inline constexpr int kMostParts = 65536;

// Each node's part.
using Assignment = std::vector<int32_t>;
inline constexpr int32_t kNoPart = -1;

std::vector<std::string> MethodNames();

// METIS for a graph that it cuts quickly and within the memory, or else stream.
std::string ChooseMethod(const PartitionProblem& problem);

// Runs the method of that name. No part is left empty, so more parts than nodes are refused.
Assignment AssignParts(const std::string& name, const PartitionProblem& problem);

}  // namespace mqgnn
