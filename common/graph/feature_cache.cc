#include "common/graph/feature_cache.h"

namespace mqgnn {
namespace {

constexpr int64_t kIdBytes = sizeof(NodeId);

std::span<NodeId> NodesOf(const SharedMemory& shard) {
  return shard.As<NodeId>(kIdBytes, shard.As<int64_t>(0, 1)[0]);
}

}  // namespace

SharedMemory FeatureCache::NewShard(std::span<const NodeId> nodes, int64_t values) {
  SharedMemory shard((1 + std::ssize(nodes)) * kIdBytes + 4 * values);
  shard.As<int64_t>(0, 1)[0] = std::ssize(nodes);
  std::ranges::copy(nodes, NodesOf(shard).begin());
  return shard;
}

float* FeatureCache::RowsOf(const SharedMemory& shard) {
  return shard.As<float>((1 + std::ssize(NodesOf(shard))) * kIdBytes, 0).data();
}

FeatureCache::FeatureCache(std::vector<SharedMemory> shards, const WidthOf& width)
    : shards_(std::move(shards)) {
  std::vector<Shard> views;
  views.reserve(shards_.size());
  for (const SharedMemory& shard : shards_) views.push_back({NodesOf(shard), RowsOf(shard)});
  MakeIndex(views, width);
}

void FeatureCache::MakeIndex(std::span<const Shard> shards, const WidthOf& width) {
  int64_t count = 0;
  for (const Shard& shard : shards) count += std::ssize(shard.nodes);
  index_ = NodeIndex(count);
  rows_ = Array<const float*>(count);
  for (const Shard& shard : shards) {
    for (const float* row = shard.rows; const NodeId node : shard.nodes)
      rows_[Index(index_.Insert(node))] = std::exchange(row, row + width(node));
  }
}

int64_t FeatureCache::own_bytes() const {
  const auto own = std::ranges::find_if(shards_, &SharedMemory::made_here);
  return own == shards_.end() ? 0 : own->handle().bytes;
}

int64_t FeatureCache::Locate(std::span<const NodeId> nodes,
                             std::span<const float*> addresses) const {
  if (size() == 0) return 0;
  int64_t found = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    index_.RequestAhead(nodes, i);
    if (addresses[i] != nullptr) continue;
    if (const std::optional<Row> row = index_.Find(nodes[i])) {
      addresses[i] = rows_[Index(*row)];
      ++found;
    }
  }
  return found;
}

}  // namespace mqgnn
