#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "common/base/files.h"
#include "partition/input_graph.h"

namespace mqgnn {

// Finds a node by the user's id, compared as written.
class IdIndex {
 public:
  std::optional<Vertex> Find(std::string_view id) const;

  // Appends a node with a new id to `graph`.
  Vertex Add(std::string_view id, InputGraph& graph);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, Vertex, Hash, std::equal_to<>> vertices_;
};

struct NodeTableOptions {
  std::string id_column;  // Empty for the usual name, as are the next two.
  std::string label_column;
  std::string split_column;
  std::vector<std::string> ignored_columns;
  bool read_features = true;
};

// Fills an empty `graph` with the nodes of a table: ids, labels, split and features.
void ReadNodeTable(const Path& path, const NodeTableOptions& options, IdIndex& index,
                   InputGraph& graph);

}  // namespace mqgnn
