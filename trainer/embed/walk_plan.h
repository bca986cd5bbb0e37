#pragma once

#include "common/kernels/embedding/walks.h"
#include "trainer/embed/metapaths.h"

namespace mqgnn {

// Which walks each step takes. An epoch starts `per_node` walks at every start of every metapath,
// in a keyed shuffle, and spreads them evenly over its steps.
class WalkPlan {
 public:
  struct Options {
    int64_t per_node = 1;
    int64_t batch_size = 1;
    int64_t seed = 0;
  };

  // `by_ordinal` must outlive it.
  WalkPlan(const std::vector<Metapath>& paths, std::span<const NodeId> by_ordinal,
           const Options& options);

  int64_t walks_per_epoch() const { return walks_; }
  int64_t steps_per_epoch() const { return steps_; }
  std::span<const int32_t> types() const { return types_; }

  // Steps count from 0.
  int64_t WalksOf(int64_t step) const { return EvenShare(walks_, steps_, step % steps_).size(); }
  std::vector<WalkStart> Starts(int64_t step, Range walks) const;

 private:
  struct Source {
    int64_t end;  // Of its starts among those of all metapaths.
    int64_t last_ordinal;
    WalkPath path;
  };

  std::span<const NodeId> by_ordinal_;
  int64_t seed_;
  std::vector<Source> sources_;
  std::vector<int32_t> types_;
  int64_t walks_ = 0;
  int64_t steps_ = 0;
};

}  // namespace mqgnn
