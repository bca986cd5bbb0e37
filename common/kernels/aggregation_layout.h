#pragma once

#include <cmath>

#include "common/base/portable.h"
#include "common/kernels/aggregation.h"

namespace mqgnn {

// Writes a block's aggregation matrix, piece by piece and in any order. Each destination has an
// entry for itself, perhaps of weight 0, or one in each term; and then one for each of its edges.
class AggregationLayout {
 public:
  // Gives `matrix` its size, with arrays of `take(type, count)`.
  template <class Take>
  AggregationLayout(const Block& block, AggregationRule rule, SparseMatrix& matrix, Take take)
      : rule_(rule),
        selves_(rule > AggregationRule::kMean ? 2 : 1),
        own_rows_(block.own_rows),
        weight_use_(block.weight_use),
        degrees_(block.degrees.data()),
        first_edges_(block.offsets.data()),
        sources_(block.sources.data()),
        source_degrees_(block.source_degrees.data()),
        weights_(block.weights.empty() ? nullptr : block.weights.data()),
        weighted_degrees_(block.weighted_degrees.data()),
        source_weighted_degrees_(block.source_weighted_degrees.data()) {
    matrix = {.columns = block.num_sources(),
              .offsets = take(int64_t{}, block.num_destinations() * TermsOf(rule) + 1),
              .entries = take(SparseMatrix::Entry{},
                              selves_ * block.num_destinations() + block.num_edges())};
    offsets_ = matrix.offsets.data();
    entries_ = matrix.entries.data();
  }

  // For every destination, and once more for their number.
  MQGNN_PORTABLE void WriteStart(int64_t d) const {
    offsets_[d * TermsOf(rule_)] = selves_ * d + first_edges_[d];
  }

  MQGNN_PORTABLE void WriteSelf(int64_t d) const {
    const int64_t at = selves_ * d + first_edges_[d];
    const float weight = symmetric() ? 1 / (DegreeOf(d) + 1) : 1;
    if (selves_ == 2) entries_[at] = {static_cast<Row>(d), 1};
    entries_[at + selves_ - 1] = {static_cast<Row>(own_rows_ ? d : 0),
                                  own_rows_ && rule_ != AggregationRule::kMean ? weight : 0};
    if (TermsOf(rule_) == 2) offsets_[2 * d + 1] = at + 1;
  }

  // What the weights of a destination's edges have in common.
  MQGNN_PORTABLE float Share(int64_t d) const {
    const int64_t drawn = first_edges_[d + 1] - first_edges_[d];
    if (drawn == 0) return 0;
    const bool mean = rule_ == AggregationRule::kSelfAndMean || rule_ == AggregationRule::kMean;
    const float own = symmetric() ? InverseRoot(DegreeOf(d)) : 1;
    if (weights_ == nullptr) {
      return (mean ? 1 : own * static_cast<float>(degrees_[d])) / static_cast<float>(drawn);
    }
    if (!mean || weight_use_ == WeightUse::kMean) return own;
    double total = 0;
    for (int64_t e = first_edges_[d]; e < first_edges_[d + 1]; ++e) total += weights_[e];
    return static_cast<float>(1 / total);
  }

  MQGNN_PORTABLE void WriteEdge(int64_t d, float share, int64_t e) const {
    if (weights_ != nullptr) share *= weights_[e];
    entries_[selves_ * (d + 1) + e] = {
        sources_[e], symmetric() ? share * InverseRoot(SourceDegreeOf(e)) : share};
  }

 private:
  MQGNN_PORTABLE bool symmetric() const {
    return rule_ == AggregationRule::kSymmetric || rule_ == AggregationRule::kSelfAndSymmetric;
  }
  MQGNN_PORTABLE float DegreeOf(int64_t d) const {
    return weight_use_ == WeightUse::kSum ? weighted_degrees_[d] : static_cast<float>(degrees_[d]);
  }
  MQGNN_PORTABLE float SourceDegreeOf(int64_t e) const {
    return weight_use_ == WeightUse::kSum ? source_weighted_degrees_[Index(sources_[e])]
                                          : static_cast<float>(source_degrees_[e]);
  }
  MQGNN_PORTABLE static float InverseRoot(float degree) { return 1 / sqrtf(degree + 1); }

  AggregationRule rule_;
  int selves_;
  bool own_rows_;
  WeightUse weight_use_;
  const uint32_t* degrees_;
  const int64_t* first_edges_;
  const Row* sources_;
  const uint32_t* source_degrees_;
  const float* weights_;
  const float* weighted_degrees_;
  const float* source_weighted_degrees_;
  int64_t* offsets_;
  SparseMatrix::Entry* entries_;
};

}  // namespace mqgnn
