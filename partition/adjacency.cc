#include "partition/adjacency.h"

#include <algorithm>

#include "common/base/progress.h"

namespace mqgnn {

std::vector<Edge> ListBlock::Edges() const {
  std::vector<Edge> edges;
  edges.reserve(neighbors.size());
  for (int64_t node = nodes.begin; node < nodes.end; ++node) {
    for (const Vertex source : of(node)) edges.push_back({source, static_cast<Vertex>(node)});
  }
  return edges;
}

void Adjacency::Read(Range wanted, ListBlock& block) const {
  block.nodes = wanted;
  block.offsets = offsets.data();
  const auto read = [&]<class T>(const std::unique_ptr<Spool>& spool, std::vector<T>& values) {
    values.resize(spool ? offsets[wanted.end] - offsets[wanted.begin] : 0);
    if (spool) spool->Read<T>(offsets[wanted.begin], values);
  };
  read(neighbors, block.neighbors);
  read(types, block.types);
  read(weights, block.weights);
}

void Adjacency::Scan(const std::string& activity,
                     const std::function<void(const ListBlock&)>& visit) const {
  constexpr int64_t kEdgesAtOnce = kBlockBytes / 8;
  Progress shown(activity, edges());
  ListBlock block;
  for (int64_t first = 0; first < nodes(); first = block.nodes.end) {
    const auto past =
        std::upper_bound(offsets.begin() + first + 2, offsets.end(), offsets[first] + kEdgesAtOnce);
    Read({first, past - offsets.begin() - 1}, block);
    visit(block);
    shown.Reach(offsets[block.nodes.end]);
  }
}

}  // namespace mqgnn
