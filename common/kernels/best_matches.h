#pragma once

#include <algorithm>
#include <limits>
#include <span>

#include "common/base/ids.h"
#include "common/base/portable.h"
#include "common/kernels/gpu.h"
#include "common/kernels/views.h"

namespace mqgnn {

struct Match {
  // An empty place, which any match with a score above minus infinity takes.
  static constexpr Match None() { return {-std::numeric_limits<float>::infinity(), Ordinal{-1}}; }

  // Whether it is the better one. Of equal scores, the target that comes first in the input wins.
  constexpr bool operator<(const Match& other) const {
    return score > other.score || (score == other.score && target < other.target);
  }

  float score;
  Ordinal target;
};

// The best matches so far of some sources, whatever the order in which they are offered.
struct BestMatches {
  constexpr const Match& WorstOf(int64_t source) const { return heaps.row(source)[0]; }

  constexpr void Offer(int64_t source, const Match& match) const {
    if (!(match < WorstOf(source))) return;
    const int64_t end = starts[source + 1];
    const int64_t at =
        Bisect(starts[source], end, [&](int64_t i) { return known[i] < match.target; });
    if (at < end && known[at] == match.target) return;
    Match* heap = heaps.row(source);
    std::pop_heap(heap, heap + heaps.columns);
    heap[heaps.columns - 1] = match;
    std::push_heap(heap, heap + heaps.columns);
  }

  MatrixView<Match> heaps;  // A row for each source, with the worst on top.
  const int64_t* starts;    // By source, and one more: where its own are in the next.
  const Ordinal* known;     // Targets that are left out, ascending for each source.
};

// Offers each source its row of scores, which are for consecutive targets from `first` on.
void Offer(Gpu& gpu, MatrixView<const float> scores, int64_t first, const BestMatches& best);

}  // namespace mqgnn
