#include "common/graph/feature_cache.h"

namespace mqgnn {
namespace {

constexpr int64_t kIdBytes = sizeof(NodeId);

int64_t CountOf(const SharedMemory& shard, int64_t width) {
  return shard.handle().bytes / (kIdBytes + 4 * width);
}

}  // namespace

SharedMemory FeatureCache::NewShard(std::span<const NodeId> nodes, int64_t width) {
  SharedMemory shard(std::ssize(nodes) * (kIdBytes + 4 * width));
  std::ranges::copy(nodes, shard.As<NodeId>(0, std::ssize(nodes)).begin());
  return shard;
}

std::span<float> FeatureCache::RowsOf(const SharedMemory& shard, int64_t width) {
  return shard.As<float>(CountOf(shard, width) * kIdBytes, CountOf(shard, width) * width);
}

FeatureCache::FeatureCache(std::vector<SharedMemory> shards, int64_t width)
    : shards_(std::move(shards)) {
  std::vector<Shard> views;
  views.reserve(shards_.size());
  for (const SharedMemory& shard : shards_) {
    views.push_back({shard.As<NodeId>(0, CountOf(shard, width)), RowsOf(shard, width).data()});
  }
  MakeIndex(views, width);
}

void FeatureCache::MakeIndex(std::span<const Shard> shards, int64_t width) {
  int64_t count = 0;
  for (const Shard& shard : shards) count += std::ssize(shard.nodes);
  index_ = NodeIndex(count);
  rows_ = Array<const float*>(count);
  for (const Shard& shard : shards) {
    for (int64_t i = 0; i < std::ssize(shard.nodes); ++i) {
      rows_[Index(index_.Insert(shard.nodes[i]))] = shard.rows + i * width;
    }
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
