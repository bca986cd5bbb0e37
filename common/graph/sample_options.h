#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/array.h"
#include "common/base/ids.h"
#include "common/base/random.h"
#include "common/graph/graph_info.h"

namespace mqgnn {

inline constexpr int kAllNeighbors = -1;

// How a node picks among its in-neighbours. The values go on the wire.
enum class Draw : uint8_t {
  kUniform = 0,
  kByWeight = 1,  // One after another, in proportion to the edges' weights; never one of 0.
  kShared = 2,    // Those with the smallest numbers, of which each source has one for all nodes.
  // Cached neighbours first, then others, and at least one of each kind that the node has.
  kCachedFirst = 3,
  kOneUncached = 4,  // The same, but just one other if any is cached.
};

// What the drawn edges of a node estimate, without bias, from the stored weights w of all its edges
// and any values x of their sources. The values go on the wire.
enum class WeightUse : uint8_t {
  kNone = 0,  // The sum of x.
  kSum = 1,   // The sum of w x.
  kMean = 2,  // That over the sum of w, or 0 if there is none; for each type that is drawn alone.
};

// A random set of nodes that every process can test without a list. A node is in it with a
// probability of `rate` times the square of its in-degree.
struct NodeLottery {
  RandomKey key;
  double rate = 0;

  constexpr bool Has(Ordinal node, uint32_t degree) const {
    return key.Uniform(Index(node)) < rate * degree * degree;
  }
};

// A hash of its two ends puts each edge in a bucket, with its reverse.
constexpr int64_t BucketOfEdge(RandomKey key, int64_t buckets, Ordinal one, Ordinal other) {
  return key.With(Index(one < other ? one : other))
      .Below(buckets, Index(one < other ? other : one));
}

// Edges that a draw must not see: those that a step of link prediction asks about. They are whole
// buckets, so a few numbers name a batch.
struct HiddenEdges {
  RandomKey key;
  int64_t buckets = 0;
  std::vector<int64_t> hidden;  // Buckets.
  std::array<int, 2> types{};   // That of the edges, and that of their reverses.
  std::vector<int> mirrors;     // Other types that join the same pairs.

  int64_t BucketOf(Ordinal one, Ordinal other) const {
    return BucketOfEdge(key, buckets, one, other);
  }
};

// Some of a graph's `edge_columns`.
struct EdgeColumnList {
  // Leaves out those that it does not have.
  static EdgeColumnList Of(const GraphInfo& graph, const std::vector<std::string_view>& names);

  std::vector<std::string> names;
  int64_t bytes = 0;  // For one edge.
};

// One asking of a node. It goes on the wire as it is.
struct Occasion {
  int64_t salt = 0;        // Draws of one node with different salts are independent.
  double time = INFINITY;  // On a timed graph, only earlier edges count.
};

struct SampleOptions {
  int fanout = kAllNeighbors;  // 0 asks only for the nodes' ordinals and degrees.
  RandomKey key;
  bool source_degrees = false;
  int64_t memory = INT64_MAX;  // A mapped part refuses to draw more edges than fit in it.
  Draw draw = Draw::kUniform;
  NodeLottery cached;
  std::vector<int> by_type;  // In place of `fanout`: one for each edge type, drawn on its own.
  HiddenEdges hidden;
  bool edge_weights = false;  // Whether to give those that the dataset stores.
  EdgeColumnList columns;
  WeightUse weight_use = WeightUse::kNone;

  // A placed draw says which edges it took, and gives no weights. It is PyTorch Geometric's: by
  // weight, edges of weight 0 come last. The next three are for it alone.
  bool placed = false;
  bool replace = false;
  bool latest = false;  // Whether only so many of the latest edges count as the fan-out says.
  std::shared_ptr<const Array<Occasion>> occasions;  // Null, or one for each node.

  // Any other draw gives weights or places.
  bool plain() const {
    return !placed && draw == Draw::kUniform && by_type.empty() && hidden.hidden.empty() &&
           !edge_weights && columns.names.empty() && weight_use == WeightUse::kNone;
  }
  bool needs_weights() const { return draw == Draw::kByWeight || weight_use != WeightUse::kNone; }

  // The most that it draws for one node.
  int64_t MostEdges() const {
    int64_t most = 0;
    for (const int count : by_type.empty() ? std::span(&fanout, 1) : std::span(by_type)) {
      if (count < 0) return INT64_MAX;
      most += count == 1 && draw >= Draw::kCachedFirst ? 2 : count;
    }
    return most;
  }
  // That, for each node's degree.
  auto MostEdgesByDegree() const {
    int64_t repeats = 0;
    for (const int count : by_type.empty() ? std::span(&fanout, 1) : std::span(by_type))
      repeats += replace ? std::max(count, 0) : 0;
    return [most = MostEdges(), repeats](int64_t degree) {
      return std::min(most, degree > 0 ? degree + repeats : 0);
    };
  }
};

}  // namespace mqgnn
