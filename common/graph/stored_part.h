#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/ids.h"

namespace mqgnn {

// One part's arrays, as views of memory that `owner` keeps alive. Immutable.
//
// Edges name their source by a *slot*: slot s < nodes is the part's own node s, and any other is
// entry s - nodes of the halo, the foreign nodes with an edge into the part. So slots stay narrow
// however large the whole graph is.
struct StoredPart {
  struct ColumnData {
    std::span<const std::byte> data;
    std::span<const int64_t> offsets;  // For a ragged column only.
    int64_t first_slot = 0;            // Of its first row, as it may cover one node type only.
  };

  struct EdgeColumnData {
    const std::byte* data = nullptr;
    int64_t row_bytes = 0;
  };

  struct SplitData {
    std::span<const NodeId> nodes;
    std::span<const int64_t> indices;
  };

  int64_t Slot(int64_t edge) const {
    if (slot_bytes == 4) return static_cast<const uint32_t*>(slots)[edge];
    if (slot_bytes == 2) return static_cast<const uint16_t*>(slots)[edge];
    return static_cast<const int64_t*>(slots)[edge];
  }

  const std::byte* SlotBytes(int64_t edge) const {
    return static_cast<const std::byte*>(slots) + edge * slot_bytes;
  }

  // These four bring something into the cache.
  void RequestEdges(int64_t first) const {
    for (int line = 0; line < 3; ++line) __builtin_prefetch(SlotBytes(first) + 64L * line);
  }
  void RequestTypes(int64_t slot) const {
    __builtin_prefetch(edge_types.data() + (edge_types.empty() ? 0 : offsets[slot]));
  }
  void RequestWeights(int64_t slot) const {
    __builtin_prefetch(edge_weights.data() + (edge_weights.empty() ? 0 : offsets[slot]));
  }
  void RequestSource(int64_t slot, bool ordinal) const {
    const int64_t halo = slot - ids.size();
    if (halo >= 0) __builtin_prefetch(&halo_nodes[halo]);
    if (ordinal) __builtin_prefetch(halo >= 0 ? &halo_ordinals[halo] : &ordinals[slot]);
  }

  // Without a branch on the slot, which is unpredictable.
  NodeId NodeAt(int64_t slot) const {
    if (halo_nodes.empty()) return NodeId{ids.begin + slot};
    const int64_t own = (slot - ids.size()) >> 63;  // All ones, or none.
    return NodeId{((ids.begin + slot) & own) |
                  (Index(halo_nodes[(slot - ids.size()) & ~own]) & ~own)};
  }

  uint32_t DegreeAt(int64_t slot) const {
    return slot < ids.size() ? static_cast<uint32_t>(offsets[slot + 1] - offsets[slot])
                             : halo_degrees[slot - ids.size()];
  }

  uint16_t TypeOf(int64_t edge) const { return edge_types.empty() ? 0 : edge_types[edge]; }

  Ordinal OrdinalAt(int64_t slot) const {
    return slot < ids.size() ? ordinals[slot] : halo_ordinals[slot - ids.size()];
  }

  int index = 0;
  Range ids;
  std::span<const Ordinal> ordinals;
  std::span<const int64_t> offsets;  // CSR of in-edges. Without times, each list is by ordinal.
  const void* slots = nullptr;
  int slot_bytes = 4;
  std::span<const uint16_t> edge_types;  // With several; lists are then in order of type first.
  std::span<const float> edge_weights;   // If it has any.
  std::span<const NodeId> halo_nodes;
  std::span<const Ordinal> halo_ordinals;
  std::span<const uint32_t> halo_degrees;
  std::map<std::string, ColumnData, std::less<>> columns;
  std::array<SplitData, 3> splits;
  std::shared_ptr<const void> owner;
  bool paged = false;  // Whether the dataset is too large for the memory.
  std::map<std::string, EdgeColumnData, std::less<>> edge_columns;
};

}  // namespace mqgnn
