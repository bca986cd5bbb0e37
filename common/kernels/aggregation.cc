#include "common/kernels/aggregation.h"

#include "common/base/error.h"
#include "common/kernels/aggregation_layout.h"

namespace mqgnn {

SparseMatrix AggregationMatrix(const Block& block, AggregationRule rule) {
  Narrow<int32_t>(block.num_sources(), "the number of rows in a batch");
  SparseMatrix matrix;
  const AggregationLayout layout(
      block, rule, matrix, [](auto type, int64_t count) { return Array<decltype(type)>(count); });
  for (int64_t d = 0; d < block.num_destinations(); ++d) {
    layout.WriteStart(d);
    layout.WriteSelf(d);
    const float share = layout.Share(d);
    for (int64_t e = block.offsets[d], end = block.offsets[d + 1]; e < end; ++e) {
      layout.WriteEdge(d, share, e);
    }
  }
  layout.WriteStart(block.num_destinations());
  return matrix;
}

std::vector<LayerEdges> PlanAggregations(std::span<const Block> blocks,
                                         std::span<const LayerShape> shapes, bool training) {
  std::vector<LayerEdges> plans(blocks.size());
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    const LayerShape& shape = shapes[layer];
    LayerEdges& plan = plans[layer];
    if (shape.typed()) {
      plan = PairsOf(blocks[layer], shape);
      if (shape.relations.spreads) plan.sources = Spread(plan.forward, plan.pairs);
      if (shape.relations.own_entries) plan.selves.forward = SelvesOf(plan.forward);
      if (training && shape.relations.own_entries)
        plan.selves.backward = Transpose(plan.selves.forward);
      if (training && shape.relations.spreads)
        plan.sources.picks.backward = Transpose(plan.sources.picks.forward);
    } else {
      plan.forward = AggregationMatrix(blocks[layer], shape.rule);
    }
    if (training && shape.learns_sources) plan.backward = Transpose(plan.forward);
  }
  return plans;
}

}  // namespace mqgnn
