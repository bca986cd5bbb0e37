#include "common/kernels/weight_update.h"

namespace mqgnn {

void UpdateWeights(const UpdateStep& step) {
  const UpdateStep copy = step;  // Which no store can alias, so the loops are vectorised.
  if (copy.clip > 0 && copy.piece.begin == 0) {
    std::fill_n(copy.norms, UpdateStep::kNormLanes, 0.0);
    for (int64_t first = 0; first < copy.count; first += UpdateStep::kNormLanes) {
      const float* values = copy.gradient + first;
      const int64_t lanes = std::min(UpdateStep::kNormLanes, copy.count - first);
      for (int64_t lane = 0; lane < lanes; ++lane)
        copy.norms[lane] += double{values[lane]} * values[lane];
    }
    copy.FindClipping();
  }
  const float scale = copy.ClippedScale();
  for (int64_t i = copy.piece.begin, end = copy.end(); i < end; ++i) copy.Apply(i, scale);
}

uint64_t Digest(std::span<const float> values) {
  uint64_t digest = 0;
  for (int64_t pair = 0; 2 * pair < std::ssize(values); ++pair) {
    digest += DigestTerm(values.data(), std::ssize(values), pair);
  }
  return digest;
}

}  // namespace mqgnn
