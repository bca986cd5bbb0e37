#pragma once

#include "common/base/ordered_queue.h"
#include "trainer/data/examples.h"

namespace mqgnn {

// Examples whose seeds a script gives, one step after another and a few ahead of their use.
class GivenSeeds final : public Examples {
 public:
  static constexpr int64_t kMostAhead = 256;
  static constexpr int64_t kMostSteps = int64_t{1} << 40;

  Items items() const override { return {{}, kMostSteps}; }

  // Waits for that step's seeds.
  Seeds Take(const BatchPlan::Step& step) const override {
    std::optional<Seeds> seeds = queue_.Pop(step.within);
    if (!seeds) throw Error("the loader's pass has ended");
    return std::move(*seeds);
  }

  // For one thread at a time.
  void Give(Seeds seeds) { queue_.Push(given_++, std::move(seeds)); }
  void Close() { queue_.Close(); }

 private:
  mutable OrderedQueue<Seeds> queue_{kMostAhead};
  int64_t given_ = 0;
};

}  // namespace mqgnn
