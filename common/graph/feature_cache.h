#pragma once

#include <functional>
#include <vector>

#include "common/base/shared_memory.h"
#include "common/graph/node_index.h"

namespace mqgnn {

// Copies of some nodes' feature rows, which never change once they are made. Each rank of a host
// fills one shard, and all of them read all shards.
class FeatureCache {
 public:
  using WidthOf = std::function<int64_t(NodeId)>;

  // A shard holds a count, so many nodes' ids, and then their rows, which have `values` in all.
  static SharedMemory NewShard(std::span<const NodeId> nodes, int64_t values);
  static float* RowsOf(const SharedMemory& shard);

  FeatureCache() = default;
  FeatureCache(std::vector<SharedMemory> shards, const WidthOf& width);

  // An index of rows that someone else owns. It never reads them, so they may be on a device.
  struct Shard {
    std::span<const NodeId> nodes;
    const float* rows;
  };
  FeatureCache(std::span<const Shard> shards, const WidthOf& width) { MakeIndex(shards, width); }

  int64_t size() const { return std::ssize(index_.nodes()); }
  int64_t own_bytes() const;  // Of the shard that this process made.

  // Fills in those null `addresses` whose nodes it has, and returns how many.
  int64_t Locate(std::span<const NodeId> nodes, std::span<const float*> addresses) const;

 private:
  void MakeIndex(std::span<const Shard> shards, const WidthOf& width);

  std::vector<SharedMemory> shards_;
  NodeIndex index_{0};
  Array<const float*> rows_;
};

}  // namespace mqgnn
