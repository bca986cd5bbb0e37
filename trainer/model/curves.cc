#include "trainer/model/curves.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mqgnn {

Curves::Curves(std::vector<LabelScore> positives, int64_t labels)
    : starts_(labels + 1), above_(positives.size()), tied_(positives.size()), negatives_(labels) {
  std::ranges::sort(positives, [](LabelScore one, LabelScore other) {
    return one.label != other.label ? one.label < other.label : one.score > other.score;
  });
  scores_.reserve(positives.size());
  for (const LabelScore each : positives) {
    scores_.push_back(each.score);
    ++starts_[each.label + 1];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

void Curves::AddNegative(LabelScore negative) {
  ++negatives_[negative.label];
  const auto end = scores_.begin() + starts_[negative.label + 1];
  const auto at = std::lower_bound(scores_.begin() + starts_[negative.label], end, negative.score,
                                   std::greater());
  if (at != end) ++(*at == negative.score ? tied_ : above_)[at - scores_.begin()];
}

double Curves::Mean(Communicator& comm, Area area, bool rarer_of_two) const {
  const std::vector<int64_t> above = SumOverRanks(comm, above_);
  const std::vector<int64_t> tied = SumOverRanks(comm, tied_);
  const std::vector<int64_t> all_negatives = SumOverRanks(comm, negatives_);
  double total = 0;
  int64_t curves = 0;
  for (size_t label = 0; label < all_negatives.size(); ++label) {
    const auto positives = static_cast<double>(starts_[label + 1] - starts_[label]);
    const auto negatives = static_cast<double>(all_negatives[label]);
    if (positives == 0 || negatives == 0) continue;
    if (rarer_of_two && (label == 0 ? positives >= negatives : positives > negatives)) continue;
    double hits = 0;
    double misses = 0;
    double sum = 0;
    for (int64_t begin = starts_[label], end = begin; begin < starts_[label + 1]; begin = end) {
      while (end < starts_[label + 1] && scores_[end] == scores_[begin]) ++end;
      const auto equal = static_cast<double>(end - begin);
      hits += equal;
      misses += static_cast<double>(above[begin] + tied[begin]);
      sum += area == Area::kRoc
                 ? equal * (negatives - misses + static_cast<double>(tied[begin]) / 2)
                 : equal * hits / (hits + misses);
    }
    total += sum / (area == Area::kRoc ? positives * negatives : positives);
    ++curves;
  }
  return curves > 0 ? total / static_cast<double>(curves) : NAN;
}

}  // namespace mqgnn
