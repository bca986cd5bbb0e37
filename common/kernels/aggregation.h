#pragma once

#include <vector>

#include "common/kernels/sparse_matrix.h"
#include "common/sampling/block.h"

namespace mqgnn {

// How a layer weighs a destination's own row and its drawn neighbours.
enum class AggregationRule : uint8_t {
  // Two terms: the node itself, and the mean of the drawn. For GraphSAGE.
  kSelfAndMean,
  // One term: a row of D^-1/2 (A + I) D^-1/2, with drawn edges scaled by degree / drawn. For GCN.
  // The block needs its source degrees.
  kSymmetric,
  // One term: the node itself, plus an estimate of the sum of all its neighbours.
  kSelfPlusSum,
  // One term: the mean of the drawn.
  kMean,
};

constexpr int TermsOf(AggregationRule rule) {
  return rule == AggregationRule::kSelfAndMean ? 2 : 1;
}

enum class Order : uint8_t { kAggregateFirst, kMultiplyFirst };

struct LayerShape {
  AggregationRule rule = AggregationRule::kSelfAndMean;
  int64_t input_width = 0;
  int64_t output_width = 0;
  int64_t relations = 0;  // If each edge type has an aggregation of its own: how many.
  // For a layer that is not one aggregation and one product: the floats it computes for each row.
  int64_t source_floats = 0;
  int64_t destination_floats = 0;

  bool fused() const { return source_floats == 0; }
  int64_t aggregations() const { return relations > 0 ? relations : 1; }
  int64_t aggregated_width() const { return TermsOf(rule) * input_width; }
};

// A block's aggregation as one sparse matrix, so that one kernel serves every rule in both
// directions. With T terms:
//   kAggregateFirst: row T d + t is term t of destination d. The product, read as T times as wide,
//                    is [self ; mean], ready for one dense product.
//   kMultiplyFirst:  column T s + t is source s times the weights of term t.
struct Aggregation {
  Order order = Order::kAggregateFirst;
  SparseMatrix forward;
  SparseMatrix backward;  // The transpose; only made where the input needs a gradient.
};

template <class Visit>
void ForEachArray(Aggregation& plan, Visit visit) {
  ForEachArray(plan.forward, visit);
  ForEachArray(plan.backward, visit);
}

// The order that is less work for this block.
Order CheaperOrder(const Block& block, const LayerShape& shape);

// For training. Only the last layer may multiply first: the others are fused with their activation.
Order PlannedOrder(std::span<const Block> blocks, std::span<const LayerShape> shapes, size_t layer);

SparseMatrix AggregationMatrix(const Block& block, AggregationRule rule, Order order);

// By layer and then by relation. A fused first layer reads fixed features in place, so it has no
// backward matrix. Without `training` none has, and all aggregate first.
std::vector<Aggregation> PlanAggregations(std::span<const Block> blocks,
                                          std::span<const LayerShape> shapes, bool training = true);

}  // namespace mqgnn
