#include "common/kernels/aggregation.h"

#include <cmath>

#include "common/base/error.h"

namespace mqgnn {
namespace {

// A multiply-add on a gathered row waits for memory; one in a dense product does not.
constexpr int64_t kSparseCost = 8;

float InverseRoot(uint32_t degree) { return 1 / std::sqrt(static_cast<float>(degree) + 1); }

}  // namespace

Order CheaperOrder(const Block& block, const LayerShape& shape) {
  const int64_t per_row = shape.aggregated_width() * shape.output_width;
  const int64_t sparse = kSparseCost * (block.num_edges() + block.num_destinations());
  const int64_t aggregate_first = sparse * shape.input_width + block.num_destinations() * per_row;
  const int64_t multiply_first = sparse * shape.output_width + block.num_sources() * per_row;
  return multiply_first < aggregate_first ? Order::kMultiplyFirst : Order::kAggregateFirst;
}

SparseMatrix AggregationMatrix(const Block& block, AggregationRule rule, Order order) {
  const int64_t row_terms = order == Order::kAggregateFirst ? TermsOf(rule) : 1;
  const int64_t column_terms = TermsOf(rule) / row_terms;
  const int64_t destinations = block.num_destinations();
  Narrow<int32_t>(block.num_sources() * TermsOf(rule), "the number of rows in a batch");
  SparseMatrix matrix{.columns = block.num_sources() * column_terms,
                      .offsets = Array<int64_t>(destinations * row_terms + 1),
                      .entries = Array<SparseMatrix::Entry>(destinations + block.num_edges())};
  const bool symmetric = rule == AggregationRule::kSymmetric;
  int64_t next = 0;
  for (int64_t d = 0; d < destinations; ++d) {
    const auto drawn = static_cast<float>(block.offsets[d + 1] - block.offsets[d]);
    const auto degree = static_cast<float>(block.degrees[d]);
    matrix.offsets[d * row_terms] = next;
    matrix.entries[next++] = {static_cast<Row>(d * column_terms), symmetric ? 1 / (degree + 1) : 1};
    if (row_terms == 2) matrix.offsets[2 * d + 1] = next;

    const float share =
        (symmetric ? InverseRoot(block.degrees[d]) * degree : 1) / std::max(drawn, 1.0F);
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) {
      const int64_t column = (Index(block.sources[e]) + 1) * column_terms - 1;
      matrix.entries[next++] = {static_cast<Row>(column),
                                symmetric ? share * InverseRoot(block.source_degrees[e]) : share};
    }
  }
  matrix.offsets[destinations * row_terms] = next;
  return matrix;
}

std::vector<Aggregation> PlanAggregations(std::span<const Block> blocks,
                                          std::span<const LayerShape> shapes) {
  std::vector<Aggregation> plans(blocks.size());
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    Aggregation& plan = plans[layer];
    if (layer > 0 && layer + 1 == blocks.size())
      plan.order = CheaperOrder(blocks[layer], shapes[layer]);
    plan.forward = AggregationMatrix(blocks[layer], shapes[layer].rule, plan.order);
    if (layer > 0) plan.backward = Transpose(plan.forward);
  }
  return plans;
}

}  // namespace mqgnn
