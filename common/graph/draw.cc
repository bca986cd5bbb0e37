#include "common/graph/draw.h"

#include <bit>
#include <vector>

namespace mqgnn {
namespace {

// Floyd's algorithm. To draw 2 of 4: take t from {0, 1, 2}; then take t from {0, 1, 2, 3}, and if
// it is already chosen take 3, which cannot be. `claim(t, top, i)` says whether t is new.
template <class Claim>
void Floyd(int64_t population, RandomKey key, std::span<int64_t> out, Claim claim) {
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const int64_t top = population - std::ssize(out) + i;
    const int64_t drawn = key.Below(top + 1, i);
    out[i] = claim(drawn, top, i) ? drawn : top;
  }
}

}  // namespace

void DrawSubset(int64_t population, RandomKey key, std::span<int64_t> out) {
  if (out.size() <= 32) {  // Scanning a few cache lines beats hashing.
    Floyd(population, key, out, [out](int64_t drawn, int64_t, int64_t count) {
      bool seen = false;
      for (int64_t i = 0; i < count; ++i) seen |= out[i] == drawn;
      return !seen;
    });
    return;
  }
  thread_local std::vector<int64_t> table;
  table.assign(std::bit_ceil(2 * out.size()), -1);
  const auto insert = [](int64_t value) {
    size_t at = MixBits(value) & (table.size() - 1);
    while (table[at] >= 0 && table[at] != value) at = (at + 1) & (table.size() - 1);
    const bool added = table[at] < 0;
    table[at] = value;
    return added;
  };
  Floyd(population, key, out, [&](int64_t drawn, int64_t top, int64_t) {
    if (insert(drawn)) return true;
    insert(top);
    return false;
  });
}

}  // namespace mqgnn
