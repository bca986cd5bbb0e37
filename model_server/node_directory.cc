#include "model_server/node_directory.h"

#include "common/base/checksum.h"
#include "common/base/chunks.h"
#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

constexpr uint64_t kNodeBits = (uint64_t{1} << 40) - 1;
constexpr int64_t kIdsAtOnce = 1 << 16;

}  // namespace

NodeDirectory::Entry NodeDirectory::KeyOf(int node_type, std::string_view id) {
  const auto [high, low] = WideHash(id);
  return {high + node_type, low & ~kNodeBits};
}

NodeDirectory::NodeDirectory(const DistGraph& graph) : entries_(graph.info().nodes()) {
  const GraphInfo& info = graph.info();
  const int types = CountNodeTypes(info);
  for (int part = 0; part < info.num_parts(); ++part) {
    for (int type = 0; type < types; ++type) {
      const Range slots = info.SlotsOfType(part, types > 1 ? type : kAllTypes);
      const int64_t start = graph.ranges().range(part).begin;
      for (const Range ids : Chunks({start + slots.begin, start + slots.end}, kIdsAtOnce)) {
        for (int64_t node = ids.begin; const std::string& id : graph.UserIds(NodesIn(ids))) {
          entries_[node] = KeyOf(type, id);
          entries_[node][1] |= node;
          ++node;
        }
      }
    }
  }
  std::ranges::sort(entries_);
}

std::optional<NodeId> NodeDirectory::Find(int node_type, std::string_view id) const {
  const Entry key = KeyOf(node_type, id);
  const Entry* found = std::ranges::lower_bound(entries_, key);
  if (found == entries_.end() || Entry{(*found)[0], (*found)[1] & ~kNodeBits} != key)
    return std::nullopt;
  return static_cast<NodeId>((*found)[1] & kNodeBits);
}

}  // namespace mqgnn
