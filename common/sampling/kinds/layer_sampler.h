#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mqgnn {

// The weights of the columns drawn by a layer-wise sampler, such that the weighted sum over them
// estimates the sum over all `candidates` without bias (Chen et al., 2023). `drawn` are their
// probabilities in the order of the draw, and `undrawn` is the sum of all the others'.
std::vector<double> DebiasedWeights(std::span<const double> drawn, double undrawn,
                                    int64_t candidates);

}  // namespace mqgnn
