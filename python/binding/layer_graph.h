#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "common/base/random.h"
#include "common/kernels/aggregation.h"

namespace mqgnn {

// A block, with the matrices that layers have asked of it. Safe to call from many threads.
class LayerGraph {
 public:
  LayerGraph(Block block, std::optional<RandomKey> dropout_key)
      : block_(std::move(block)), dropout_key_(dropout_key) {}

  const Block& block() const { return block_; }
  const std::optional<RandomKey>& dropout_key() const { return dropout_key_; }

  // Each is valid for as long as this object.
  SparseMatrix& Forward(AggregationRule rule) {
    const std::scoped_lock lock(mutex_);
    if (!plans_.contains(rule)) plans_[rule].forward = AggregationMatrix(block_, rule);
    return plans_[rule].forward;
  }

  const SparseMatrix& Backward(AggregationRule rule) {
    const SparseMatrix& forward = Forward(rule);
    const std::scoped_lock lock(mutex_);
    SparseMatrix& backward = plans_[rule].backward;
    if (backward.offsets.empty()) backward = Transpose(forward);
    return backward;
  }

 private:
  Block block_;
  std::optional<RandomKey> dropout_key_;
  std::mutex mutex_;
  std::map<AggregationRule, Aggregation> plans_;
};

}  // namespace mqgnn
