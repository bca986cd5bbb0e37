#pragma once

#include "partition/prepare/timeline.h"

namespace mqgnn {

// The one type of edge whose edges are examples: they have a split, and stay in the graph.
struct EdgeExamples {
  // Nothing if no type has labels or is the one with times. Appends kEdgeSplit to `transforms`.
  static std::optional<EdgeExamples> Of(const ReadGraph& read,
                                        const std::optional<Timeline>& timeline,
                                        const Recipe& recipe, const Workspace& workspace,
                                        std::vector<Transform>& transforms);

  // The class's place or the number of each of those edges, with NaN for none.
  std::vector<float> LabelValues(Range edges) const;

  size_t index = 0;               // Among the edges of `read`.
  std::shared_ptr<Spool> splits;  // An int8 for each edge.
  std::optional<Column> label;
  std::shared_ptr<Spool> labels;  // Its rows.
  int64_t labelled = 0;
  std::optional<double> training_end;  // If the split is by time.
};

}  // namespace mqgnn
