// What a layer reads of its edges' features.

#include "common/base/error.h"
#include "common/kernels/aggregation.h"

namespace mqgnn {
namespace {

// Adds up each destination's edge features into `width` values, as their mean. If that is wider
// than one edge's, each type of edge has a mean of its own.
void TakeMeans(const Block& block, int64_t features, int64_t width, float* out) {
  std::fill_n(out, block.num_destinations() * width, 0);
  std::vector<float> totals(width / features);
  const auto group_of = [&](int64_t e) { return totals.size() > 1 ? block.types[e] : 0; };
  const auto weight_of = [&](int64_t e) { return block.weights.empty() ? 1 : block.weights[e]; };
  for (int64_t d = 0; d < block.num_destinations(); ++d, out += width) {
    std::ranges::fill(totals, 0);
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e)
      totals[group_of(e)] += weight_of(e);
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) {
      const float share = weight_of(e) > 0 ? weight_of(e) / totals[group_of(e)] : 0;
      float* mean = out + group_of(e) * features;
      for (int64_t i = 0; i < features; ++i)
        mean[i] += share * block.edge_features[e * features + i];
    }
  }
}

}  // namespace

Array<float> SummariesOf(const Block& block, const LayerShape& shape) {
  if (!block.summaries.empty()) return block.summaries.Share();
  Array<float> means(block.num_destinations() * shape.summary_width);
  const int64_t types = std::max<int64_t>(std::ssize(shape.relations.targets), 1);
  TakeMeans(block, shape.summary_width / types, shape.summary_width, means.data());
  return means;
}

Block ByEdge(const Block& block, int64_t width, EdgeRows& rows) {
  const int64_t count = block.num_destinations();
  const int64_t all = Narrow<int32_t>(count + block.num_edges(), "the number of rows in a batch");
  rows.sources.forward = Identity(all);
  rows.sources.forward.columns = block.num_sources();
  Block by_edge = block.Share();
  by_edge.nodes = Array<NodeId>(all);  // Only their number is read.
  by_edge.sources = Array<Row>(block.num_edges());
  for (int64_t e = 0; e < block.num_edges(); ++e) {
    rows.sources.forward.entries[count + e].column = block.sources[e];
    by_edge.sources[e] = static_cast<Row>(count + e);
  }
  rows.features = Array<float>(all * width);
  TakeMeans(block, width, width, rows.features.data());
  std::ranges::copy(block.edge_features, rows.features.begin() + count * width);
  return by_edge;
}

}  // namespace mqgnn
