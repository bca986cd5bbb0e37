#pragma once

#include <cstdint>
#include <vector>

#include "partition/methods/level.h"

// Label propagation under a bound on each label's load (Meyerhenke, Sanders and Schulz, 2014): in
// passes over the edges on disk, each node takes the label that its neighbours weigh most.
namespace mqgnn {

inline constexpr double kAllowedImbalance = 1.03;

struct Clusters {
  std::vector<int32_t> of;  // By node. To be read as unsigned.
  int64_t count = 0;
};

// Finds dense groups that are small beside a part.
Clusters FindClusters(const Level& level);

// Moves nodes to where more of their neighbours are, as far as the balance allows.
void Refine(const Level& level, Assignment& assignment);

// Starts from the problem's earlier parts. New nodes follow their neighbours, and a known node
// moves only where that cuts fewer edges.
Assignment ByEarlierParts(const Level& level);

}  // namespace mqgnn
