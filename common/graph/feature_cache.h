#pragma once

#include <vector>

#include "common/base/shared_memory.h"
#include "common/graph/node_index.h"

namespace mqgnn {

// Copies of some nodes' feature rows, which never change once they are made. Each rank of a host
// fills one shard, and all of them read all shards.
class FeatureCache {
 public:
  // A shard holds some nodes' ids, and then their rows.
  static SharedMemory NewShard(std::span<const NodeId> nodes, int64_t width);
  static std::span<float> RowsOf(const SharedMemory& shard, int64_t width);

  FeatureCache() = default;
  FeatureCache(std::vector<SharedMemory> shards, int64_t width);

  // An index of rows that someone else owns. It never reads them, so they may be on a device.
  struct Shard {
    std::span<const NodeId> nodes;
    const float* rows;
  };
  FeatureCache(std::span<const Shard> shards, int64_t width) { MakeIndex(shards, width); }

  int64_t size() const { return std::ssize(index_.nodes()); }
  int64_t own_bytes() const;  // Of the shard that this process made.

  // Fills in those null `addresses` whose nodes it has, and returns how many.
  int64_t Locate(std::span<const NodeId> nodes, std::span<const float*> addresses) const;

 private:
  void MakeIndex(std::span<const Shard> shards, int64_t width);

  std::vector<SharedMemory> shards_;
  NodeIndex index_{0};
  Array<const float*> rows_;
};

}  // namespace mqgnn
