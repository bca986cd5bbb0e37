#pragma once

#include <cstdint>
#include <vector>

#include "common/comm/communicator.h"

namespace mqgnn {

// What one example scores for one label.
struct LabelScore {
  float score;
  uint32_t label : 31;
  uint32_t positive : 1;
};

// Each label's ROC and precision-recall curves. It keeps the positives, and only counts the
// negatives between them, since with many classes nearly all scores are negatives.
class Curves {
 public:
  Curves(std::vector<LabelScore> positives, int64_t labels);  // Those of all ranks.

  void AddNegative(LabelScore negative);

  enum class Area : uint8_t { kRoc, kPrecision };
  // A collective: the mean over the labels that some examples have and some lack, or NaN. With
  // `rarer_of_two`, only that label counts. Equal scores are one point of a curve.
  double Mean(Communicator& comm, Area area, bool rarer_of_two) const;

 private:
  std::vector<float> scores_;    // By label, and then from the highest down.
  std::vector<int64_t> starts_;  // Of each label's.
  // Negatives: those between each positive and the one before, those that tie with it, and all of
  // each label's.
  std::vector<int64_t> above_;
  std::vector<int64_t> tied_;
  std::vector<int64_t> negatives_;
};

}  // namespace mqgnn
