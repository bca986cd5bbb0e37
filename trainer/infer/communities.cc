// Label propagation (Raghavan et al., 2007), on a few neighbours of each node.

#include "trainer/infer/communities.h"

#include <numeric>

#include "common/base/chunks.h"
#include "common/base/parallel.h"

namespace mqgnn {
namespace {

constexpr int kNeighbors = 16;
constexpr int kRounds = 4;
// A round takes the nodes in turns, each of which sees the new labels of those before. With all at
// once, it would need twice as many rounds.
constexpr int kTurns = 8;
constexpr int64_t kNodesAtOnce = 4096;

using Labels = std::array<int32_t, kNeighbors>;

// Among equals, the label with the largest hash, so that neighbours choose alike.
int32_t Commonest(const Labels& labels) {
  Labels counts{};
  for (const int32_t one : labels) {
    for (int i = 0; i < kNeighbors; ++i) counts[i] += labels[i] == one ? 1 : 0;
  }
  uint32_t best = 0;
  for (int i = 0; i < kNeighbors; ++i) {
    const uint32_t hash = static_cast<uint32_t>(labels[i]) * 0x9E3779B1U >> 10;
    best =
        std::max(best, labels[i] < 0 ? 0 : static_cast<uint32_t>(counts[i]) << 26 | hash << 4 | i);
  }
  return labels[best & 15];
}

}  // namespace

Array<int32_t> OrderByCommunity(const DistGraph& graph, std::span<const NodeId> nodes,
                                const NodeBitmap& numbers) {
  const int32_t count = Narrow<int32_t>(std::ssize(nodes), "the number of a rank's nodes");
  Array<Labels> neighbors(count);  // `count` stands for none.
  ParallelFor(count, kNodesAtOnce, [&](Range some) {
    const Neighbors drawn = graph.Sample(Within(nodes, some), {.fanout = kNeighbors - 1});
    for (int64_t i = 0; i < some.size(); ++i) {
      Labels& own = neighbors[some.begin + i];
      own.fill(count);
      own[0] = static_cast<int32_t>(some.begin + i);
      for (int at = 1;
           const NodeId source : Within(drawn.sources, {drawn.offsets[i], drawn.offsets[i + 1]}))
        own[at++] = numbers.Has(source) ? static_cast<int32_t>(numbers.NumberOf(source)) : count;
    }
  });
  Array<int32_t> labels(count + 1, -1);
  Array<int32_t> next(count + 1, -1);
  std::iota(labels.begin(), labels.end() - 1, 0);
  for (int turn = 0; turn < kRounds * kTurns; ++turn) {
    const int first = turn % kTurns;
    const int64_t own = (count - first + kTurns - 1) / kTurns;
    ParallelFor(own, kNodesAtOnce, [&](Range some) {
      for (int64_t at = some.begin; at < some.end; ++at) {
        __builtin_prefetch(&neighbors[first + kTurns * std::min(at + 16, own - 1)]);
        Labels seen;
        std::ranges::transform(neighbors[first + kTurns * at], seen.begin(),
                               [&](int32_t node) { return labels[node]; });
        next[at] = Commonest(seen);
      }
    });
    for (int64_t at = 0; at < own; ++at) labels[first + kTurns * at] = next[at];
  }
  std::ranges::fill(next, 0);
  for (int32_t node = 0; node < count; ++node) ++next[labels[node] + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  Array<int32_t> order(count);
  for (int32_t node = 0; node < count; ++node) order[next[labels[node]]++] = node;
  return order;
}

}  // namespace mqgnn
