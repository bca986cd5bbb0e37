#pragma once
#include "trainer/parallel/strategies/strategy.h"

namespace mqgnn {

// Whether the GPU may draw this run's batches. Throws InputError if it is asked to, and cannot.
bool GpuMaySample(const StrategySetup& setup);

// For one that may: the bytes of the topology, or nothing if the host is to sample after all. It
// gets at most half of `spare`, unless it is asked for.
std::optional<int64_t> SizeTopology(const StrategySetup& setup, int64_t spare);

}  // namespace mqgnn
