#include "partition/readers/id_index.h"

#include <utility>

#include "common/base/checksum.h"

namespace mqgnn {

IdIndex::Key IdIndex::KeyOf(std::string_view id) {
  const auto [low, high] = WideHash(id);
  return {low, static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 56)};
}

size_t IdIndex::Shard::Place(uint64_t low, uint32_t high) const {
  size_t at = Start(low);
  while (slots[at].node != kNoVertex && (slots[at].low != low || slots[at].high != high)) {
    if (++at == slots.size()) at = 0;
  }
  return at;
}

Vertex IdIndex::Find(const Key& key) const {
  const Shard& shard = shards_[key.shard];
  return shard.slots[shard.Place(key.low, key.high)].node;
}

void IdIndex::Prefetch(const Key& key) const {
  const Shard& shard = shards_[key.shard];
  __builtin_prefetch(&shard.slots[shard.Start(key.low)]);
}

void IdIndex::Add(const Key& key, Vertex node) {
  Shard& shard = shards_[key.shard];
  if (4 * ++shard.used > 3 * shard.slots.size()) {
    for (const Slot& slot :
         std::exchange(shard.slots, std::vector<Slot>(shard.slots.size() / 2 * 3))) {
      if (slot.node != kNoVertex) shard.slots[shard.Place(slot.low, slot.high)] = slot;
    }
  }
  shard.slots[shard.Place(key.low, key.high)] = {key.low, key.high, node};
}

}  // namespace mqgnn
