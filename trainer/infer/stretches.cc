#include "trainer/infer/stretches.h"

#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {

Stretches::Fits Stretches::OnHost(const GraphInfo& graph, const LayerShape& shape, int64_t memory) {
  constexpr int64_t kLargestBytes = int64_t{32} << 20;
  // Where sources are computed anew for each stretch, there should be few.
  const int64_t limit = shape.relations.spreads
                            ? memory / 4 / ParallelThreads()
                            : std::min(memory / 8 / ParallelThreads(), kLargestBytes);
  return [&shape, limit, nodes = graph.nodes()](int64_t rows, int64_t entries) {
    const int64_t floats = shape.edge_width > 0 ? shape.Floats(rows, rows, entries)
                                                : shape.Floats(rows, rows, 0) +
                                                      shape.relations.Floats(rows, nodes, entries);
    return entries * (kBytesPerDrawnEdge + shape.EdgeFeatureBytes()) +
               4 * (floats + rows * shape.summary_width) <=
           limit;
  };
}

Stretches::Stretches(const DistGraph& graph, const Model& model, int layer,
                     std::span<const NodeId> nodes, const InferenceOptions& options,
                     const Fits& fits)
    : graph_(graph),
      shape_(model.shapes()[layer]),
      nodes_(nodes),
      sampling_(options.SamplingOf(model, layer)) {
  constexpr int64_t kDegreesAtOnce = 1 << 16;
  constexpr int64_t kTriedAtOnce = 256;
  const int64_t most_edges = sampling_.MostEdges();
  // Adds nodes to the last stretch, if they fit.
  const auto extend = [&](int64_t rows, int64_t entries) {
    if (stretches_.empty()) return false;
    Stretch& last = stretches_.back();
    if (!fits(last.positions.size() + rows, last.entries + entries)) return false;
    last = {{last.positions.begin, last.positions.end + rows}, last.entries + entries};
    return true;
  };
  for (const Range some : Chunks(std::ssize(nodes), kDegreesAtOnce)) {
    const Neighbors counted = graph.Sample(Within(nodes, some), {.fanout = 0});
    const auto entries_of = [&](int64_t at) {
      return 1 + std::min<int64_t>(counted.degrees[at - some.begin], most_edges);
    };
    for (const Range few : Chunks(some, kTriedAtOnce)) {
      int64_t entries = 0;
      for (int64_t at = few.begin; at < few.end; ++at) entries += entries_of(at);
      if (extend(few.size(), entries)) continue;
      for (int64_t at = few.begin; at < few.end; ++at) {
        if (!extend(1, entries_of(at))) stretches_.push_back({{at, at + 1}, entries_of(at)});
      }
    }
  }
}

std::span<const NodeId> Stretches::NodesOf(std::span<const Stretch> some) const {
  return Within(nodes_, {some.front().positions.begin, some.back().positions.end});
}

Stretches::Listed Stretches::List(const Stretch& stretch) const {
  Block block = SampleBlock(graph_, NodesOf({&stretch, 1}), sampling_, SourceRows::kPerEdge);
  Listed listed{.nodes = block.nodes.Share()};
  EdgeRows& rows = listed.edges.by_edge;
  if (shape_.edge_width > 0) block = ByEdge(block, shape_.edge_width, rows);
  if (shape_.typed()) listed.layout = PairsOf(block, shape_);
  listed.edges.forward = shape_.typed() ? std::exchange(listed.layout.forward, {})
                                        : AggregationMatrix(block, shape_.rule);
  if (shape_.summary_width > 0) listed.layout.summaries = SummariesOf(block, shape_);
  if (shape_.edge_width > 0) {
    const int64_t count = block.num_destinations();
    listed.layout.by_edge = {
        {Identity(count)},
        Array<float>::CopyOf(rows.features.span().first(count * shape_.edge_width))};
  }
  return listed;
}

void Stretches::FindSources(std::span<const Stretch> some, NodeBitmap& sources,
                            std::vector<Listed>* kept) const {
  if (kept != nullptr) kept->resize(some.size());
  SampleOptions bare = sampling_;
  bare.columns = {};
  bare.weight_use = WeightUse::kNone;
  ParallelFor(std::ssize(some), 1, [&](Range one) {
    if (kept != nullptr) return sources.Add(((*kept)[one.begin] = List(some[one.begin])).nodes);
    const std::span<const NodeId> nodes = NodesOf(Within(some, one));
    sources.Add(nodes);
    sources.Add(graph_.Sample(nodes, bare).sources);
  });
}

}  // namespace mqgnn
