#pragma once

#include <span>

#include "common/graph/part.h"

namespace mqgnn {

// Makes one answer of several. Their nodes, one answer after another, go to `positions`.
Neighbors MergeNeighbors(std::span<const Neighbors> answers, std::span<const int64_t> positions,
                         const SampleOptions& options);

}  // namespace mqgnn
