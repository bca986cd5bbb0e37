#pragma once

#include <span>
#include <vector>

#include "partition/prepare/feature_rows.h"
#include "partition/prepare/labels.h"

namespace mqgnn {

// Looks for features that give the labels away: one that is the label under another name or in
// another code, and the row numbers of a table that is sorted by label.
class LabelLeaks {
 public:
  // The arguments must outlive it.
  LabelLeaks(const FeatureRows& rows, const Labels& labels);

  void Add(Range nodes, std::span<const float> values);  // All in order.

  // Throws if it has found one.
  void Finish() const;

 private:
  bool TellsClassesApart(Range features) const;
  bool IsSorted() const;

  const FeatureRows& rows_;
  const Labels& labels_;
  // These two are the features that may still be one.
  std::vector<int64_t> copies_;
  std::vector<int64_t> counters_;
  std::vector<float> first_;                  // The first node's row.
  std::vector<std::vector<float>> by_class_;  // That of the first node of each class.
};

}  // namespace mqgnn
