#pragma once

#include "partition/prepare/edge_examples.h"

namespace mqgnn {

// All that the edges of a graph carry beside their ends.
class EdgeRows {
 public:
  // Fits the features and outcomes, and gives `info` the edges' columns and transforms. It reads
  // from `read`, which must outlive the sets that it gives.
  EdgeRows(const ReadGraph& read, const std::optional<Timeline>& timeline,
           const std::optional<EdgeExamples>& examples, const Recipe& recipe, GraphInfo& info);

  // The edges of `read` with that index, without their type.
  EdgeSet SetOf(size_t index) const;

  // Gives edges that the input does not list, such as loops, rows without any values.
  void AddBlankRows(EdgeSet& set) const;

 private:
  class Writer;

  std::vector<int64_t> starts_;
  bool drops_loops_;
  std::shared_ptr<const Writer> writer_;
};

}  // namespace mqgnn
