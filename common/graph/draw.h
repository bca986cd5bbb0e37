#pragma once

#include <cstdint>
#include <span>

#include "common/base/random.h"

namespace mqgnn {

// Fills `out` with distinct numbers from [0, population), every subset being equally likely, in
// time proportional to its size. `out` must not be larger than the population.
void DrawSubset(int64_t population, RandomKey key, std::span<int64_t> out);

// The same draw without a table, in time proportional to the square of `count`.
//
// Floyd's algorithm. To draw 2 of 4: take t from {0, 1, 2}; then take t from {0, 1, 2, 3}, and if
// it is already chosen take 3, which cannot be.
constexpr void DrawSmallSubset(int64_t population, RandomKey key, int64_t* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t top = population - count + i;
    const int64_t drawn = key.Below(top + 1, i);
    bool seen = false;
    for (int64_t before = 0; before < i; ++before) seen |= out[before] == drawn;
    out[i] = seen ? top : drawn;
  }
}

}  // namespace mqgnn
