#pragma once

#include <future>
#include <span>
#include <string>

#include "common/base/array.h"
#include "common/base/bfloat16.h"
#include "common/base/error.h"
#include "common/base/float16.h"
#include "common/base/ids.h"
#include "common/base/random.h"
#include "common/graph/edge_query.h"
#include "common/graph/events.h"
#include "common/graph/graph_info.h"
#include "common/graph/sample_options.h"

namespace mqgnn {

// The most that one request may ask of a server. DistGraph splits larger questions by nodes.
inline constexpr int64_t kMaxRequestNodes = int64_t{1} << 22;
inline constexpr int64_t kMaxReplyBytes = int64_t{1} << 30;

// What a drawn edge goes on to take in a batch: ids, relabelling, matrices and a row address.
inline constexpr int64_t kBytesPerDrawnEdge = 48;

// The drawn in-neighbours of some nodes, as CSR in the order asked. Degrees are in-degrees in the
// whole graph; the asked nodes' own leave out hidden edges if too few others remain for the
// fan-out.
struct Neighbors {
  Array<Ordinal> ordinals;
  Array<uint32_t> degrees;
  Array<int64_t> offsets;
  Array<NodeId> sources;
  Array<uint32_t> source_degrees;  // Empty unless asked for.
  // By edge, unless the draw is plain: its factor in the estimate that the WeightUse names. Without
  // one, that is how many of the node's neighbours it stands for.
  Array<float> weights;
  Array<uint16_t> types;       // By edge, if each type was drawn on its own.
  int64_t remote_bytes = 0;    // What came over the network for this answer.
  Array<float> edge_weights;   // As stored; empty unless asked for.
  Array<std::byte> edge_data;  // By edge: its values of the EdgeColumnList asked for, side by side.
  Array<float> weighted_degrees;  // By node, for WeightUse::kSum: the sum of its edges' weights.
  Array<uint32_t> places;  // By edge, if `placed`: among its target's edges, or those of its type.
};

// One column's values for some nodes, in the order asked.
struct Rows {
  Array<std::byte> data;
  Array<int64_t> offsets;  // Into `data`, for a ragged column only.
  int64_t remote_bytes = 0;

  template <class T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }
};

// Weighted sums of feature rows, as CSR.
struct Sums {
  Array<int64_t> offsets;
  Array<NodeId> nodes;
  Array<float> weights;

  int64_t count() const { return offsets.size() - 1; }
};

struct EdgeAnswers {
  Array<EdgeAnswer> answers;
  int64_t remote_bytes = 0;
};

// Positions in one part's list of a split's nodes.
struct ItemRange {
  int part = 0;
  Split split = Split::kTrain;
  Range range;
};

struct Items {
  Array<NodeId> nodes;
  Array<int64_t> indices;  // Each node's position in the whole split, which is in ordinal order.
};

struct StoredPart;

// Answers questions about the nodes of one or more parts, mapped here or behind a socket.
//
// Calls return at once, and failures arrive through the future. `nodes` must stay valid until the
// future is read or dropped; they may repeat. Safe to call from many threads.
class Part {
 public:
  virtual ~Part() = default;

  // Draws in-neighbours of each node. The draw depends only on the options and on ordinals, so it
  // is the same for every partition.
  virtual std::future<Neighbors> Sample(std::span<const NodeId> nodes,
                                        const SampleOptions& options) = 0;

  virtual std::future<Rows> Read(std::span<const NodeId> nodes, const Column& column) = 0;

  virtual std::future<Items> List(const ItemRange& items) = 0;

  virtual std::future<EdgeAnswers> Ask(std::span<const EdgeQuery> queries) = 0;

  // For a timed graph, in O(log degree + fan-out) for each query, type and direction.
  virtual std::future<Events> Recall(std::span<const EventQuery> queries,
                                     const EventOptions& options) = 0;

  // One float32 row for each sum, rounded to `wire` on the way. Only servers are asked for it.
  virtual std::future<Rows> Sum(const Sums& /*sums*/, const Column& /*features*/,
                                Precision /*wire*/) {
    throw Error("mapped rows are summed where they are used");
  }

  // The arrays of `part` if they are mapped here, so that its rows can be used in place.
  virtual const StoredPart* Stored(int /*part*/) const { return nullptr; }
};

}  // namespace mqgnn
