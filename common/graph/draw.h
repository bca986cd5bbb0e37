#pragma once

#include <cstdint>
#include <span>

#include "common/base/random.h"

namespace mqgnn {

// Fills `out` with distinct numbers from [0, population), every subset being equally likely, in
// time proportional to its size. `out` must not be larger than the population.
void DrawSubset(int64_t population, RandomKey key, std::span<int64_t> out);

}  // namespace mqgnn
