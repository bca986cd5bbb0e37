#include "common/sampling/block.h"

namespace mqgnn {

Block Block::Share() {
  const auto share = []<class T>(Array<T>& array) { return Array<T>(array.owner(), array.span()); };
  return {share(nodes),          share(ordinals), share(degrees), share(offsets), share(sources),
          share(source_degrees), share(weights),  share(types),   own_rows,       0,
          share(edge_weights)};
}

}  // namespace mqgnn
