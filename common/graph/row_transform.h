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
      if (transform.kind == kEncode && !transform.values.empty())
        own_ = std::min(own_, transform.values[0]);
    }
  }

  // A NaN is a gap.
  void Apply(std::span<float> row) const {
    for (size_t i = 0; i < std::min(row.size(), fill_.size()); ++i)
      row[i] = std::isnan(row[i]) ? static_cast<float>(fill_[i]) : row[i];
    for (size_t i = 0; i < std::min(row.size(), scaling_.size() / 2); ++i)
      row[i] = static_cast<float>((row[i] - scaling_[2 * i]) / scaling_[2 * i + 1]);
    if (!normalize_) return;
    if (own_ >= 0 && own_ < static_cast<double>(row.size()))
      row = row.first(static_cast<size_t>(own_));
    double sum = 0;
    for (const float value : row) sum += std::abs(value);
    for (float& value : row) value = sum > 0 ? static_cast<float>(value / sum) : value;
  }

 private:
  std::vector<double> fill_;
  std::vector<double> scaling_;
  bool normalize_ = false;
  double own_ = INFINITY;  // How many features come before an encoder's vector.
};

}  // namespace mqgnn
