#include "common/kernels/weight_update.h"

namespace mqgnn {

void AdamUpdate(const AdamStep& step) {
  const AdamStep copy = step;  // Which no store can alias, so the loop is vectorised.
  for (int64_t i = 0; i < copy.count; ++i) copy.Apply(i);
}

uint64_t Digest(std::span<const float> values) {
  uint64_t digest = 0;
  for (int64_t pair = 0; 2 * pair < std::ssize(values); ++pair) {
    digest += DigestTerm(values.data(), std::ssize(values), pair);
  }
  return digest;
}

}  // namespace mqgnn
