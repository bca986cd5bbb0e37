#pragma once

#include "partition/prepare/labels.h"
#include "partition/prepare/timeline.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// Reads "0.8,0.1,0.1". Throws InputError saying what it expects.
SplitShares ParseSplitShares(const std::string& text);

// Each node's Split, or kNoSplit, as the input has it. Refuses a training node without a label;
// other such nodes leave their split.
std::vector<int8_t> GivenSplits(const NodeSet& nodes, const Labels& labels);

// The same by a hash of the seed and each labelled node's id, or its graph's, so that it keeps its
// split in any order and in a newer graph. Where a class would miss its share of a split, it gets
// thresholds of its own on that hash. It appends those to `transforms`, for --like.
std::vector<int8_t> DrawSplits(const NodeSet& nodes, const Labels& labels, const Recipe& recipe,
                               std::vector<Transform>& transforms);

// The same by each labelled node's time. It appends a kTimeSplit to `transforms`.
std::vector<int8_t> SplitsByTime(std::span<const double> times, const Labels& labels,
                                 const Recipe& recipe, const Clock& clock,
                                 std::vector<Transform>& transforms);

}  // namespace mqgnn
