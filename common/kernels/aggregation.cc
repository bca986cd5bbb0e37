#include "common/kernels/aggregation.h"

#include "common/base/error.h"
#include "common/kernels/aggregation_layout.h"

namespace mqgnn {
namespace {

// A multiply-add on a gathered row waits for memory; one in a dense product does not.
constexpr int64_t kSparseCost = 8;

}  // namespace

Order CheaperOrder(const Block& block, const LayerShape& shape) {
  const int64_t per_row = shape.aggregated_width() * shape.output_width;
  const int64_t sparse = kSparseCost * (block.num_edges() + block.num_destinations());
  const int64_t aggregate_first = sparse * shape.input_width + block.num_destinations() * per_row;
  const int64_t multiply_first = sparse * shape.output_width + block.num_sources() * per_row;
  return multiply_first < aggregate_first ? Order::kMultiplyFirst : Order::kAggregateFirst;
}

Order PlannedOrder(std::span<const Block> blocks, std::span<const LayerShape> shapes,
                   size_t layer) {
  return layer > 0 && layer + 1 == blocks.size() && shapes[layer].fused()
             ? CheaperOrder(blocks[layer], shapes[layer])
             : Order::kAggregateFirst;
}

SparseMatrix AggregationMatrix(const Block& block, AggregationRule rule, Order order) {
  Narrow<int32_t>(block.num_sources() * TermsOf(rule), "the number of rows in a batch");
  SparseMatrix matrix;
  const AggregationLayout layout(block, rule, order, matrix, [](auto type, int64_t count) {
    return Array<decltype(type)>(count);
  });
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
      plan.selves.forward = SelvesOf(plan.forward);
      if (training) plan.selves.backward = Transpose(plan.selves.forward);
      if (training && shape.relations.spreads)
        plan.sources.picks.backward = Transpose(plan.sources.picks.forward);
    } else {
      if (training) plan.order = PlannedOrder(blocks, shapes, layer);
      plan.forward = AggregationMatrix(blocks[layer], shape.rule, plan.order);
    }
    if (training && (layer > 0 || !shape.fused())) plan.backward = Transpose(plan.forward);
  }
  return plans;
}

}  // namespace mqgnn
