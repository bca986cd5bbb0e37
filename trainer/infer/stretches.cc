#include "trainer/infer/stretches.h"

#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {

Stretches::Stretches(const DistGraph& graph, const Model& model, int layer,
                     std::span<const NodeId> nodes, const InferenceOptions& options, int64_t memory)
    : graph_(graph),
      shape_(model.shapes()[layer]),
      nodes_(nodes),
      sampling_(options.SamplingOf(model, layer)) {
  constexpr int64_t kLargestBytes = int64_t{32} << 20;
  constexpr int64_t kDegreesAtOnce = 1 << 16;
  // Where sources are computed anew for each stretch, there should be few.
  const int64_t limit = shape_.relations.spreads
                            ? memory / 4 / ParallelThreads()
                            : std::min(memory / 8 / ParallelThreads(), kLargestBytes);
  const auto bytes = [&](int64_t rows, int64_t entries) {
    return entries * kBytesPerDrawnEdge +
           4 * (shape_.Floats(rows, rows, 0) +
                shape_.relations.Floats(rows, graph.info().nodes(), entries));
  };
  const int64_t most_edges = sampling_.MostEdges();
  for (const Range some : Chunks(std::ssize(nodes), kDegreesAtOnce)) {
    const Neighbors counted = graph.Sample(Within(nodes, some), {.fanout = 0});
    for (int64_t at = some.begin; const uint32_t degree : counted.degrees) {
      const int64_t entries = 1 + std::min<int64_t>(degree, most_edges);
      if (stretches_.empty() || bytes(stretches_.back().positions.size() + 1,
                                      stretches_.back().entries + entries) > limit)
        stretches_.push_back({.positions = {at, at}});
      stretches_.back().positions.end = ++at;
      stretches_.back().entries += entries;
    }
  }
}

std::span<const NodeId> Stretches::NodesOf(std::span<const Stretch> some) const {
  return Within(nodes_, {some.front().positions.begin, some.back().positions.end});
}

Stretches::Listed Stretches::List(const Stretch& stretch) const {
  Block block = SampleBlock(graph_, NodesOf({&stretch, 1}), sampling_, SourceRows::kPerEdge);
  return {
      shape_.typed() ? PairsOf(block, shape_) : LayerEdges{{AggregationMatrix(block, shape_.rule)}},
      std::move(block.nodes)};
}

void Stretches::FindSources(std::span<const Stretch> some, NodeBitmap& sources,
                            std::vector<Listed>* kept) const {
  if (kept != nullptr) kept->resize(some.size());
  ParallelFor(std::ssize(some), 1, [&](Range one) {
    if (kept != nullptr) return sources.Add(((*kept)[one.begin] = List(some[one.begin])).nodes);
    const std::span<const NodeId> nodes = NodesOf(Within(some, one));
    sources.Add(nodes);
    sources.Add(graph_.Sample(nodes, sampling_).sources);
  });
}

}  // namespace mqgnn
