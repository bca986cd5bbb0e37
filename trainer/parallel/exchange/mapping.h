#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mqgnn {

// The distinct nodes of subgraph `from` that subgraph `to` reads.
struct SharedRows {
  int from = 0;
  int to = 0;
  int64_t rows = 0;
};

// Gives each subgraph a rank. It grows a group of closely tied subgraphs for each rank, and moves
// and swaps subgraphs until the largest sum of `loads` falls no further. If starting from the loads
// alone ends lower, it takes that. It then moves and swaps them to share fewer rows, within that
// sum.
std::vector<int> MapSubgraphs(std::span<const double> loads, std::span<const SharedRows> shared,
                              int ranks);

}  // namespace mqgnn
