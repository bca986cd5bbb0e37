#include "trainer/embed/walk_plan.h"

#include "common/base/error.h"

namespace mqgnn {

WalkPlan::WalkPlan(const std::vector<Metapath>& paths, std::span<const NodeId> by_ordinal,
                   const Options& options)
    : by_ordinal_(by_ordinal), seed_(options.seed) {
  for (const Metapath& path : paths) {
    const WalkPath hops{static_cast<int32_t>(types_.size()),
                        static_cast<int32_t>(path.types.size()), path.repeats};
    sources_.push_back({walks_ += path.starts.size(), path.starts.end, hops});
    types_.insert(types_.end(), path.types.begin(), path.types.end());
  }
  if (walks_ == 0) throw InputError("the dataset has no node at which a walk could start");
  walks_ *= options.per_node;
  steps_ = CeilDiv(walks_, options.batch_size);
}

std::vector<WalkStart> WalkPlan::Starts(int64_t step, Range walks) const {
  const int64_t epoch = step / steps_;
  const Permutation order(walks_, RandomKey::For(Purpose::kOrder, seed_).With(epoch));
  const RandomKey key = RandomKey::For(Purpose::kSampling, seed_).With(-1).With(epoch);
  const int64_t first = EvenShare(walks_, steps_, step % steps_).begin;
  std::vector<WalkStart> starts;
  starts.reserve(walks.size());
  for (int64_t i = walks.begin; i < walks.end; ++i) {
    const int64_t walk = order(first + i);
    const int64_t at = walk % sources_.back().end;
    const Source& source = *std::ranges::upper_bound(sources_, at, {}, &Source::end);
    starts.push_back(
        {by_ordinal_[source.last_ordinal - (source.end - at)], key.With(walk), source.path});
  }
  return starts;
}

}  // namespace mqgnn
