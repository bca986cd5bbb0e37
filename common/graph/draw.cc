#include "common/graph/draw.h"

#include <array>
#include <bit>
#include <vector>

namespace mqgnn {

void DrawSubset(int64_t population, RandomKey key, std::span<int64_t> out) {
  if (std::array<uint64_t, 8> seen{}; population <= 64 * std::ssize(seen)) {
    for (int64_t i = 0, top = population - std::ssize(out); top < population; ++i, ++top) {
      const int64_t drawn = key.Below(top + 1, i);
      const int64_t taken = (seen[drawn >> 6] >> (drawn & 63) & 1) != 0 ? top : drawn;
      seen[taken >> 6] |= uint64_t{1} << (taken & 63);
      out[i] = taken;
    }
    return;
  }
  if (out.size() <= 32) {  // Scanning a few cache lines beats hashing.
    DrawSmallSubset(population, key, out.data(), std::ssize(out));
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
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const int64_t top = population - std::ssize(out) + i;
    out[i] = key.Below(top + 1, i);
    if (!insert(out[i])) insert(out[i] = top);
  }
}

}  // namespace mqgnn
