#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "partition/input_graph.h"

namespace mqgnn {

// Finds a node by the user's id, in at most 32 bytes each however long the ids are. It keeps only
// 104 bits of their hashes: that any two of 2^32 ids share those has a chance below 10^-12.
class IdIndex {
 public:
  struct Key {
    uint64_t low = 0;
    uint32_t high = 0;
    uint32_t shard = 0;
  };

  static Key KeyOf(std::string_view id);

  // kNoVertex for an unknown id. Many threads may look while none adds.
  Vertex Find(const Key& key) const;
  void Prefetch(const Key& key) const;

  void Add(const Key& key, Vertex node);  // For an unknown id only.

 private:
  struct Slot {
    uint64_t low = 0;
    uint32_t high = 0;
    Vertex node = kNoVertex;
  };

  // Each grows by itself, so that growing takes little more memory.
  struct Shard {
    size_t Start(uint64_t low) const {
      return static_cast<size_t>(__uint128_t{low} * slots.size() >> 64);
    }
    size_t Place(uint64_t low, uint32_t high) const;

    std::vector<Slot> slots = std::vector<Slot>(4);
    size_t used = 0;
  };

  std::vector<Shard> shards_ = std::vector<Shard>(256);
};

}  // namespace mqgnn
