#include "trainer/data/batch_plan.h"

#include <algorithm>

namespace mqgnn {

std::shared_ptr<const BatchPlan::Places> BatchPlan::PlacesOf(int64_t round) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = recent_.find(round); found != recent_.end()) return found->second;
  if (recent_.size() == 2) recent_.erase(recent_.begin());  // Samplers straddle an epoch's end.
  const Permutation shuffle(items_.total, RandomKey::For(Purpose::kOrder, seed_).With(round));
  const auto order = std::make_shared<Places>(items_.indices.size());
  for (int64_t item = 0; item < std::ssize(items_.indices); ++item) {
    (*order)[item] = {
        order_ == Order::kByIndex ? items_.indices[item] : shuffle(items_.indices[item]), item};
  }
  std::ranges::sort(*order);
  return recent_[round] = order;
}

Range BatchPlan::Positions(int64_t within) const {
  const int64_t last = items_.steps_per_epoch() - 1;
  const int64_t rest = items_.total - last * items_.per_step;
  const bool evens =
      order_ == Order::kShuffledAndEvenedOut && last > 0 && 2 * rest < items_.per_step;
  const auto start = [&](int64_t batch) {
    return evens && batch == last ? items_.total - (items_.per_step + rest) / 2
                                  : std::min(batch * items_.per_step, items_.total);
  };
  return {start(within), start(within + 1)};
}

BatchPlan::Step BatchPlan::At(int64_t step) {
  const int64_t steps_per_epoch = items_.steps_per_epoch();
  const int64_t epoch = step / steps_per_epoch;
  const int64_t within = step % steps_per_epoch;
  const Range positions = Positions(within);
  const int64_t round = epoch / reuse_;
  const RandomKey sampling = RandomKey::For(Purpose::kSampling, seed_).With(round);
  Step plan{.global_size = positions.size(),
            .sampling_key = sampling.With(within),
            .dropout_key = RandomKey::For(Purpose::kDropout, seed_).With(epoch).With(within),
            .epoch_key = sampling.With(-1),
            .round = round,
            .within = within};
  const std::shared_ptr<const Places> order = PlacesOf(round);
  for (auto it = std::ranges::lower_bound(*order, std::pair(positions.begin, int64_t{0}));
       it != order->end() && it->first < positions.end; ++it) {
    plan.items.push_back(it->second);
  }
  return plan;
}

}  // namespace mqgnn
