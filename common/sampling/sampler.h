#pragma once

#include <span>
#include <vector>

#include "common/base/random.h"
#include "common/sampling/block.h"

namespace mqgnn {

// Turns a batch's seeds into the blocks that compute them.
class Sampler {
 public:
  virtual ~Sampler() = default;

  // One block per layer, input layer first; the last one's destinations are the seeds, which must
  // be distinct. The result depends only on the arguments. Safe to call from many threads.
  virtual std::vector<Block> Sample(std::span<const NodeId> seeds, RandomKey key) const = 0;
};

}  // namespace mqgnn
