#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/base/ids.h"

// Who works on what. Every rank computes the same answer from the same arguments, without talking.
namespace mqgnn {

// Gives each part a home rank, evening out `loads` (by part). `nearby[rank][part]` says that the
// part lies on that rank's host; a part goes to such a rank if there is one.
std::vector<int> AssignHomes(std::span<const int64_t> loads,
                             const std::vector<std::vector<bool>>& nearby);

// Positions in one part's list of items.
struct Slice {
  int part = 0;
  Range range;
};

// Divides the items (`counts` by part) so that ranks differ by at most one. A rank takes from its
// home parts first, and borrows the rest from what others have left. Returns each rank's slices.
std::vector<std::vector<Slice>> DivideItems(std::span<const int64_t> counts,
                                            std::span<const int> homes, int ranks);

}  // namespace mqgnn
