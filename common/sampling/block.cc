#include "common/sampling/block.h"

namespace mqgnn {

Block Block::Share() const {
  return {nodes.Share(),
          ordinals.Share(),
          degrees.Share(),
          offsets.Share(),
          sources.Share(),
          source_degrees.Share(),
          weights.Share(),
          types.Share(),
          own_rows,
          0,
          edge_weights.Share(),
          edge_features.Share(),
          times.Share(),
          summaries.Share(),
          pair_rows.Share(),
          edge_times.Share(),
          reversed.Share(),
          weight_use,
          weighted_degrees.Share(),
          source_weighted_degrees.Share()};
}

Array<float> MeansOfEdges(const Block& block, int64_t features, int64_t width) {
  if (features == 0) return {};
  Array<float> means(block.num_destinations() * width, 0);
  std::vector<float> totals(width / features);
  const auto group_of = [&](int64_t e) { return totals.size() > 1 ? block.types[e] : 0; };
  const auto weight_of = [&](int64_t e) { return block.weights.empty() ? 1 : block.weights[e]; };
  for (int64_t d = 0; d < block.num_destinations(); ++d) {
    const bool counts = block.weight_use == WeightUse::kNone;
    std::ranges::fill(totals, counts                                ? 0
                              : block.weight_use == WeightUse::kSum ? block.weighted_degrees[d]
                                                                    : 1);
    for (int64_t e = block.offsets[d]; counts && e < block.offsets[d + 1]; ++e)
      totals[group_of(e)] += weight_of(e);
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) {
      const float share = weight_of(e) > 0 ? weight_of(e) / totals[group_of(e)] : 0;
      float* mean = &means[d * width + group_of(e) * features];
      for (int64_t i = 0; i < features; ++i)
        mean[i] += share * block.edge_features[e * features + i];
    }
  }
  return means;
}

}  // namespace mqgnn
