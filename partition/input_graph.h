#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/graph/graph_info.h"

namespace mqgnn {

// An ordinal, narrowed for the partitioner's own tables.
using Vertex = uint32_t;
inline constexpr int64_t kMaxVertices = UINT32_MAX;

struct Edge {
  Vertex source;
  Vertex target;
};

using EdgeVisitor = std::function<void(std::span<const Edge>)>;

// A graph as a reader found it, with nodes numbered by their position in the input. Edges and
// features are behind functions, so that a reader can leave them in the user's files.
struct InputGraph {
  int64_t nodes = 0;

  // Passes all edges, in pieces. May be called more than once.
  std::function<void(const EdgeVisitor&)> scan_edges;

  std::vector<std::string> ids;  // As the user wrote them. If empty, an id is the position.

  int64_t feature_width = 0;
  std::vector<std::string> feature_names;  // May be empty.
  // Throws for a value that is not finite.
  std::function<void(Vertex, std::span<float>)> read_features;

  std::vector<int32_t> labels;  // Into `label_names`, or kNoLabel. Empty without labels.
  std::vector<std::string> label_names;

  bool has_split = false;
  std::array<std::vector<Vertex>, 3> splits;  // By Split.

  std::vector<std::string> notes;  // How the input was read, for the report.

  std::string UserId(Vertex node) const { return ids.empty() ? std::to_string(node) : ids[node]; }
};

}  // namespace mqgnn
