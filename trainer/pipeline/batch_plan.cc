#include "trainer/pipeline/batch_plan.h"

#include <algorithm>

#include "common/base/ids.h"

namespace mqgnn {

std::shared_ptr<const BatchPlan::Order> BatchPlan::OrderOf(int64_t epoch) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = recent_.find(epoch); found != recent_.end()) return found->second;
  if (recent_.size() == 2) recent_.erase(recent_.begin());  // Samplers straddle an epoch's end.
  const Permutation shuffle(total_, RandomKey::For(Purpose::kOrder, seed_).With(epoch));
  const auto order = std::make_shared<Order>(indices_.size());
  for (int64_t item = 0; item < std::ssize(indices_); ++item) {
    (*order)[item] = {shuffle(indices_[item]), item};
  }
  std::ranges::sort(*order);
  return recent_[epoch] = order;
}

BatchPlan::Step BatchPlan::At(int64_t step) {
  const int64_t steps_per_epoch = CeilDiv(total_, batch_size_);
  const int64_t epoch = step / steps_per_epoch;
  const int64_t within = step % steps_per_epoch;
  const int64_t first = within * batch_size_;
  Step plan{.global_size = std::min(batch_size_, total_ - first),
            .sampling_key = RandomKey::For(Purpose::kSampling, seed_).With(epoch).With(within),
            .dropout_key = RandomKey::For(Purpose::kDropout, seed_).With(epoch).With(within)};
  const std::shared_ptr<const Order> order = OrderOf(epoch);
  for (auto it = std::ranges::lower_bound(*order, std::pair(first, int64_t{0}));
       it != order->end() && it->first < first + plan.global_size; ++it) {
    plan.items.push_back(it->second);
  }
  return plan;
}

}  // namespace mqgnn
