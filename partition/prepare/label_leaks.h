#pragma once

#include <span>
#include <vector>

#include "partition/prepare/feature_rows.h"

namespace mqgnn {

// Looks for features that give the labels away: one that is the label under another name or in
// another code, and the row numbers of a table that is sorted by label.
class LabelLeaks {
 public:
  // `rows` must outlive it, and `label` may be null. `remedy` says how to leave a column out.
  LabelLeaks(const FeatureRows& rows, const Column* label, int64_t labelled,
             std::string_view remedy);

  // Takes all rows in order, with their labels as in Labels::values.
  void Add(Range rows, std::span<const float> values, std::span<const float> labels);

  // Throws if it has found one.
  void Finish() const;

 private:
  bool TellsClassesApart(Range features) const;

  const FeatureRows& rows_;
  std::string_view remedy_;
  int64_t runs_ = 0;  // Of equal labels.
  float last_ = NAN;
  // These two are the features that may still be one.
  std::vector<int64_t> copies_;
  std::vector<int64_t> counters_;
  std::vector<float> first_;                  // The first row.
  std::vector<std::vector<float>> by_class_;  // The first row of each class.
};

}  // namespace mqgnn
