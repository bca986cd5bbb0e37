#pragma once

#include <cstdint>
#include <functional>

#include "common/base/ids.h"

namespace mqgnn {

// Cuts [0, count) into pieces of `grain` and runs them on the calling thread's OpenMP team, which
// LibTorch uses too, so the two never compete for cores. The pieces do not depend on the number of
// threads. An exception from `body` reaches the caller.
void ParallelFor(int64_t count, int64_t grain, const std::function<void(Range)>& body);

// Sets the size of the calling thread's team.
void SetParallelThreads(int threads);
int ParallelThreads();

}  // namespace mqgnn
