#pragma once

#include <functional>
#include <optional>

#include "common/graph/edge_data.h"
#include "partition/prepare/recipe.h"
#include "partition/readers/read_graph.h"

namespace mqgnn {

// The times of a graph, in one unit.
struct Timeline {
  // Nothing for a graph without times. Appends kTimes and kTimeSpan to `transforms`.
  static std::optional<Timeline> Of(const ReadGraph& read, const Recipe& recipe,
                                    std::vector<Transform>& transforms);

  Clock clock;
  std::shared_ptr<const std::vector<double>> nodes;  // By ordinal. Null if no node has a time.
};

// Passes some times, in pieces. May be called more than once.
using TimeScan = std::function<void(const std::function<void(std::span<const double>)>&)>;

// A split by time.
struct TimeSplit {
  // By --split-at, or else so that each split has about its share of the times, of which equal
  // ones stay together.
  TimeSplit(const TimeScan& scan, const std::optional<SplitShares>& shares, const Recipe& recipe,
            const Clock& clock);

  int8_t Of(double time) const;

  std::array<double, 3> ends{};  // By Split: the first time that is past it.
};

}  // namespace mqgnn
