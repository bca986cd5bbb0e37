#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "common/graph/graph_info.h"

// A *packed* row stands for a row of floats by their signs and their mean size. It has 32-bit
// words: that mean as a float, and then a bit for each value, set if it is negative. Unused bits
// are zero. Caches and messages carry the words as they carry floats, and never compute on them.
namespace mqgnn {

// The Transform of a dataset whose features are packed. It has a name for each, perhaps empty.
inline constexpr std::string_view kToBinary = "binary";

constexpr int64_t SignWords(int64_t width) { return CeilDiv(width, 32); }
constexpr int64_t PackedWidth(int64_t width) { return 1 + SignWords(width); }

inline void PackRow(std::span<const float> row, uint32_t* packed) {
  std::fill_n(packed, PackedWidth(std::ssize(row)), 0);
  double sum = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    packed[1 + i / 32] |= uint32_t{row[i] < 0} << i % 32;
    sum += std::abs(row[i]);
  }
  packed[0] = std::bit_cast<uint32_t>(static_cast<float>(sum / static_cast<double>(row.size())));
}

inline const Transform* FindPacking(const GraphInfo& graph) {
  return FirstOfKind(graph.transforms, kToBinary);
}

// How many features a node has, however they are stored.
inline int64_t CountFeatures(const GraphInfo& graph) {
  const Transform* packing = FindPacking(graph);
  return packing != nullptr ? std::ssize(packing->names) : graph.feature_width();
}

}  // namespace mqgnn
