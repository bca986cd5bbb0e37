#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "common/base/ids.h"
#include "common/base/random.h"

namespace mqgnn {

// Which of this rank's training items belong to each step.
//
// Each epoch, a keyed shuffle of all training indices gives every item a position, and consecutive
// positions form the global batches. A rank evaluates the shuffle on its own items only, so the
// batches are the same however the items are spread. Safe to call from many threads.
class BatchPlan {
 public:
  // What is shuffled. An item is one example, or a group of them.
  struct Items {
    std::span<const int64_t> indices;  // This rank's, which must outlive a plan.
    int64_t total = 0;
    int64_t per_step = 1;

    int64_t steps_per_epoch() const { return CeilDiv(total, per_step); }
  };

  struct Step {
    std::vector<int64_t> items;  // Positions in `indices`. May be empty.
    int64_t global_size = 0;
    RandomKey sampling_key;
    RandomKey dropout_key;
    RandomKey epoch_key;
    int64_t round = 0;   // Which shuffle it is of.
    int64_t within = 0;  // Its place in the epoch.
  };

  // A step on a handful of examples moves the weights as far as any other, but at random, and just
  // before a validation. So a last batch of under half the size shares evenly with the one before.
  enum class Order : uint8_t { kShuffledAndEvenedOut, kShuffled, kByIndex };

  // One shuffle and its samples serve `reuse` epochs in a row, which differ only in their dropout.
  BatchPlan(const Items& items, int64_t seed, int64_t reuse = 1,
            Order order = Order::kShuffledAndEvenedOut)
      : items_(items), seed_(seed), reuse_(reuse), order_(order) {}

  // Steps count from 0, on through the epochs.
  Step At(int64_t step);

 private:
  using Places = std::vector<std::pair<int64_t, int64_t>>;  // (position, item), sorted.

  std::shared_ptr<const Places> PlacesOf(int64_t round);
  Range Positions(int64_t within) const;  // Of the batch that has this place in an epoch.

  Items items_;
  int64_t seed_;
  int64_t reuse_;
  Order order_;
  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<const Places>> recent_;
};

}  // namespace mqgnn
