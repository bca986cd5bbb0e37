#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/graph/graph_info.h"
#include "common/tables/spool.h"

namespace mqgnn {

// An ordinal, narrowed for the partitioner's own tables.
using Vertex = uint32_t;
inline constexpr int64_t kMaxVertices = UINT32_MAX;
inline constexpr Vertex kNoVertex = UINT32_MAX;

inline constexpr int8_t kNoSplit = -1;

struct Edge {
  Vertex source;
  Vertex target;
};

// Without weights, the second is empty.
using EdgeVisitor = std::function<void(std::span<const Edge>, std::span<const float>)>;

// Passes all of some edges, in pieces. May be called more than once.
using EdgeScan = std::function<void(const EdgeVisitor&)>;

// The same with an EdgeRow for each edge, which the visitor may change.
using EdgeRowVisitor =
    std::function<void(std::span<const Edge>, std::span<const float>, std::span<std::byte>)>;

struct EdgeSet {
  EdgeScan scan;
  int64_t count = 0;
  bool weighted = false;
  int type = 0;
  std::optional<int> reverse_type;  // If each edge is also to be stored the other way.
  bool implied = false;  // Whether, like such reverses, they yield to the input's own edges.
  bool events = false;   // If so, nothing yields: each edge has a reverse of its own.
  bool keeps_loops = false;
  bool parallel = false;  // Whether repeats stay apart.
  bool parallel_if_weights_differ = false;
  // In a graph whose edges have columns: `scan` with rows, and what makes a row that of the
  // reverse.
  std::function<void(const EdgeRowVisitor&)> scan_rows;
  std::function<void(Edge, std::byte*)> reverse_row;
};

struct NodeColumn {
  Column column;
  // Passes the rows in order, numbered from the first node that has the column.
  std::function<void(const RowVisitor&)> scan;
  int64_t bytes = 0;
};

// A graph that is ready to be cut, with nodes numbered by type and then by position in the input.
// Whatever is large is behind functions, so that it stays on disk.
struct InputGraph {
  GraphInfo info;  // The types, the direction, the transforms and the edges' columns.
  int64_t nodes = 0;
  std::vector<int64_t> type_starts;  // The first node of each of info.node_types.
  std::vector<NodeColumn> columns;   // The ids first.
  std::vector<EdgeSet> edges;
  std::vector<int8_t> splits;  // By node: a Split, or kNoSplit.
};

}  // namespace mqgnn
