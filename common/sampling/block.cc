#include "common/sampling/block.h"

namespace mqgnn {

Block Block::Share() {
  const auto share = []<class T>(Array<T>& array) { return Array<T>(array.owner(), array.span()); };
  return {share(nodes),          share(ordinals), share(degrees), share(offsets), share(sources),
          share(source_degrees), share(weights),  share(types),   own_rows,       0,
          share(edge_weights)};
}

Block Block::OfType(int type) const {
  const int64_t count = std::ranges::count(types, type);
  const auto keep = [&]<class T>(const Array<T>& by_edge) {
    Array<T> kept(by_edge.empty() ? 0 : count);
    for (int64_t e = 0, next = 0; e < by_edge.size(); ++e) {
      if (types[e] == type) kept[next++] = by_edge[e];
    }
    return kept;
  };
  Block part{.nodes = Array<NodeId>::CopyOf(nodes),
             .ordinals = Array<Ordinal>::CopyOf(ordinals),
             .degrees = Array<uint32_t>::CopyOf(degrees),
             .offsets = Array<int64_t>(offsets.size(), 0),
             .sources = keep(sources),
             .source_degrees = keep(source_degrees),
             .weights = keep(weights),
             .edge_weights = keep(edge_weights)};
  for (int64_t d = 0; d < num_destinations(); ++d) {
    part.offsets[d + 1] = part.offsets[d] + std::count(types.begin() + offsets[d],
                                                       types.begin() + offsets[d + 1], type);
  }
  return part;
}

}  // namespace mqgnn
