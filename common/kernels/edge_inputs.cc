// What a layer reads of its edges' features.

#include "common/base/error.h"
#include "common/kernels/aggregation.h"

namespace mqgnn {

Array<float> SummariesOf(const Block& block, const LayerShape& shape) {
  if (!block.summaries.empty()) return block.summaries.Share();
  return MeansOfEdges(block, shape.summarized_features(), shape.summary_width);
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
  std::ranges::copy(MeansOfEdges(block, width, width), rows.features.begin());
  std::ranges::copy(block.edge_features, rows.features.begin() + count * width);
  return by_edge;
}

EdgeRows SliceRows(const EdgeRows& all, Range rows, int64_t width) {
  EdgeRows some{{SliceRows(all.sources.forward, rows)}, all.features.Share()};
  some.features = {some.features.owner(),
                   some.features.span().subspan(rows.begin * width, rows.size() * width)};
  return some;
}

LayerEdges SliceSources(const LayerEdges& all, Range sources, int64_t width) {
  if (width == 0) return {{SliceColumns(all.forward, sources)}};
  const Array<SparseMatrix::Entry>& picks = all.by_edge.sources.forward.entries;
  std::vector<Row> picked;
  std::vector<float> features;
  SparseMatrix renumbered{picks.size(), all.forward.offsets.Share(),
                          Array<SparseMatrix::Entry>::CopyOf(all.forward.entries)};
  Array<Row> places(picks.size(), Row{-1});
  for (int64_t row = 0; row < picks.size(); ++row) {
    const int64_t source = Index(picks[row].column);
    if (source < sources.begin || source >= sources.end) continue;
    places[row] = static_cast<Row>(picked.size());
    picked.push_back(static_cast<Row>(source - sources.begin));
    std::copy_n(&all.by_edge.features[row * width], width, std::back_inserter(features));
  }
  for (auto& entry : renumbered.entries) entry.column = places[Index(entry.column)];
  LayerEdges some{{SliceColumns(renumbered, {0, std::ssize(picked)})}};
  some.by_edge = {{Picking(picked, sources.size())}, Array<float>::CopyOf(features)};
  return some;
}

}  // namespace mqgnn
