#pragma once

#include <cmath>

#include "common/base/portable.h"
#include "common/kernels/aggregation.h"

namespace mqgnn {

// Writes a block's aggregation matrix, piece by piece and in any order. Each destination has an
// entry for itself, followed by one for each of its edges.
class AggregationLayout {
 public:
  // Gives `matrix` its size, with arrays of `take(type, count)`.
  template <class Take>
  AggregationLayout(const Block& block, AggregationRule rule, Order order, SparseMatrix& matrix,
                    Take take)
      : symmetric_(rule == AggregationRule::kSymmetric),
        row_terms_(order == Order::kAggregateFirst ? TermsOf(rule) : 1),
        column_terms_(TermsOf(rule) / row_terms_),
        degrees_(block.degrees.data()),
        first_edges_(block.offsets.data()),
        sources_(block.sources.data()),
        source_degrees_(block.source_degrees.data()) {
    matrix = {.columns = block.num_sources() * column_terms_,
              .offsets = take(int64_t{}, block.num_destinations() * row_terms_ + 1),
              .entries = take(SparseMatrix::Entry{}, block.num_destinations() + block.num_edges())};
    offsets_ = matrix.offsets.data();
    entries_ = matrix.entries.data();
  }

  // For every destination, and once more for their number.
  MQGNN_PORTABLE void WriteStart(int64_t d) const {
    offsets_[d * row_terms_] = d + first_edges_[d];
  }

  MQGNN_PORTABLE void WriteSelf(int64_t d) const {
    const int64_t at = d + first_edges_[d];
    entries_[at] = {static_cast<Row>(d * column_terms_),
                    symmetric_ ? 1 / (static_cast<float>(degrees_[d]) + 1) : 1};
    if (row_terms_ == 2) offsets_[2 * d + 1] = at + 1;
  }

  // What the weights of a destination's edges have in common.
  MQGNN_PORTABLE float Share(int64_t d) const {
    const int64_t drawn = first_edges_[d + 1] - first_edges_[d];
    return (symmetric_ ? InverseRoot(degrees_[d]) * static_cast<float>(degrees_[d]) : 1) /
           static_cast<float>(drawn > 0 ? drawn : 1);
  }

  MQGNN_PORTABLE void WriteEdge(int64_t d, float share, int64_t e) const {
    entries_[d + 1 + e] = {static_cast<Row>((Index(sources_[e]) + 1) * column_terms_ - 1),
                           symmetric_ ? share * InverseRoot(source_degrees_[e]) : share};
  }

 private:
  MQGNN_PORTABLE static float InverseRoot(uint32_t degree) {
    return 1 / sqrtf(static_cast<float>(degree) + 1);
  }

  bool symmetric_;
  int64_t row_terms_;
  int64_t column_terms_;
  const uint32_t* degrees_;
  const int64_t* first_edges_;
  const Row* sources_;
  const uint32_t* source_degrees_;
  int64_t* offsets_;
  SparseMatrix::Entry* entries_;
};

}  // namespace mqgnn
