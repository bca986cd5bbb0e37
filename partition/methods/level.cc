#include "partition/methods/level.h"

#include <algorithm>
#include <cmath>

#include "partition/large_table.h"

namespace mqgnn {

Load Load::Times(double factor) const {
  const auto times = [factor](int64_t count) {
    return std::min(count, static_cast<int64_t>(std::ceil(factor * static_cast<double>(count))));
  };
  return {times(edges), static_cast<uint32_t>(times(nodes)), static_cast<uint32_t>(times(train))};
}

Load Level::Total() const {
  Load total;
  for (int64_t node = 0; node < graph.nodes(); ++node) total += LoadOf(node);
  return total;
}

std::vector<Load> Level::LoadsOf(std::span<const int32_t> labels, int64_t count) const {
  std::vector<Load> sums = LargeTable<Load>(count);
  for (int64_t node = 0; node < graph.nodes(); ++node) {
    sums[static_cast<uint32_t>(labels[node])] += LoadOf(node);
  }
  return sums;
}

}  // namespace mqgnn
