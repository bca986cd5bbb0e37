#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "common/graph/graph_info.h"

namespace mqgnn {

// What a dataset's transforms do to a row of features, short of storing it in fewer bits.
class RowTransform {
 public:
  RowTransform() = default;
  RowTransform(std::span<const Transform> transforms, std::string_view column) {
    for (const Transform& transform : transforms) {
      if (transform.column != column) continue;
      if (transform.kind == kFillMissing) fill_ = transform.values;
      if (transform.kind == kStandardize) scaling_ = transform.values;
      normalize_ |= transform.kind == kNormalizeRows;
    }
  }

  // A NaN is a gap.
  void Apply(std::span<float> row) const {
    for (size_t i = 0; i < std::min(row.size(), fill_.size()); ++i)
      row[i] = std::isnan(row[i]) ? static_cast<float>(fill_[i]) : row[i];
    for (size_t i = 0; i < std::min(row.size(), scaling_.size() / 2); ++i)
      row[i] = static_cast<float>((row[i] - scaling_[2 * i]) / scaling_[2 * i + 1]);
    if (!normalize_) return;
    double sum = 0;
    for (const float value : row) sum += std::abs(value);
    for (float& value : row) value = sum > 0 ? static_cast<float>(value / sum) : value;
  }

 private:
  std::vector<double> fill_;
  std::vector<double> scaling_;
  bool normalize_ = false;
};

}  // namespace mqgnn
