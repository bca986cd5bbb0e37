#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "common/base/random.h"
#include "common/kernels/activation.h"
#include "common/kernels/aggregation.h"
#include "python/binding/script_gpu.h"

namespace mqgnn {

// A block, with the matrices that layers have asked of it. It was drawn on the host or on a GPU,
// and is copied to the other if it is needed there. All results are valid for as long as this
// object. Safe to call from many threads.
class LayerGraph {
 public:
  // The block is in `buffer` if it was `drawn_there`.
  LayerGraph(Block block, std::optional<RandomKey> dropout_key,
             std::shared_ptr<SharedBuffer> buffer = nullptr, bool drawn_there = false)
      : drawn_(std::move(block)),
        dropout_key_(dropout_key),
        buffer_(std::move(buffer)),
        drawn_there_(drawn_there) {}

  const Block& drawn() const { return drawn_; }
  bool drawn_on_gpu() const { return drawn_there_; }

  // `seed` keys that of a block that has no key.
  Dropout DropoutOf(float rate, uint64_t seed, std::span<const Ordinal> ordinals) const {
    return {rate, dropout_key_.value_or(RandomKey{seed}), ordinals};
  }

  // On the host.
  const Block& block();
  SparseMatrix& Forward(AggregationRule rule);
  const SparseMatrix& Backward(AggregationRule rule);

  // On the GPU, for work that follows the buffer's HandOver.
  SharedBuffer& BufferOn(ScriptGpu& gpu);
  const SparseMatrix& MatrixOn(ScriptGpu& gpu, AggregationRule rule, bool transposed);
  std::span<const Ordinal> OrdinalsOn(ScriptGpu& gpu);

 private:
  Block drawn_;
  std::optional<RandomKey> dropout_key_;
  std::recursive_mutex mutex_;  // Guards the rest.
  std::shared_ptr<SharedBuffer> buffer_;
  bool drawn_there_;
  std::optional<Block> copy_;  // On the other device. A GPU gets only the ordinals.
  std::map<AggregationRule, Aggregation> plans_;
  std::map<AggregationRule, Aggregation> gpu_plans_;
};

}  // namespace mqgnn
