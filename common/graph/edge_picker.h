#pragma once

#include <span>
#include <vector>

#include "common/graph/sample_options.h"
#include "common/graph/stored_part.h"

namespace mqgnn {

// The draws that look at every edge of a node.
class EdgePicker {
 public:
  struct Picked {
    int64_t edge;
    float weight;  // As in Neighbors.
  };

  // The options must outlive it.
  explicit EdgePicker(const SampleOptions& options) : options_(options) {}

  // For the part's own node in `slot`. Valid until the next call.
  std::span<const Picked> Pick(const StoredPart& part, int64_t slot);
  // How many of that node's edges were not hidden.
  uint32_t degree() const { return degree_; }

 private:
  void PickAmong(const StoredPart& part, int64_t fanout, RandomKey key);
  void TakeUniformly(std::span<const int64_t> edges, int64_t count, RandomKey key);
  template <class RankOf>
  void TakeLowest(int64_t count, RankOf rank_of);
  void TakeCachedFirst(const StoredPart& part, int64_t fanout, RandomKey key);

  const SampleOptions& options_;
  uint32_t degree_ = 0;
  std::vector<int64_t> edges_;  // Those that may be drawn.
  std::vector<int64_t> cached_;
  std::vector<int64_t> positions_;
  std::vector<std::pair<double, int64_t>> lowest_;
  std::vector<Picked> picked_;
};

}  // namespace mqgnn
