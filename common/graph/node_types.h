#pragma once

#include <algorithm>

#include "common/base/error.h"
#include "common/graph/graph_info.h"

// A graph without types has one type of node and one of edge, each numbered 0.
namespace mqgnn {

inline int CountNodeTypes(const GraphInfo& graph) {
  return std::max(1, static_cast<int>(graph.node_types.size()));
}

inline std::string ColumnNameOf(const GraphInfo& graph, int type, std::string_view name) {
  return graph.node_types.size() > 1 ? Format("{}.{}", graph.node_types[type], name)
                                     : std::string(name);
}

// Null if nodes of that type have none.
inline const Column* FeaturesOfType(const GraphInfo& graph, int type) {
  return graph.FindColumn(ColumnNameOf(graph, type, kFeatureColumn));
}

inline bool HoldsFeatures(const GraphInfo& graph, const Column& column) {
  return column.name == ColumnNameOf(graph, std::max(column.node_type, 0), kFeatureColumn);
}

inline Range OrdinalsOfType(const GraphInfo& graph, int type) {
  if (graph.node_types.size() < 2) return {0, graph.nodes()};
  int64_t begin = 0;
  for (int before = 0; before < type; ++before) begin += graph.NodesOfType(before);
  return {begin, begin + graph.NodesOfType(type)};
}

constexpr bool Contains(Range ordinals, Ordinal node) {
  return Index(node) >= ordinals.begin && Index(node) < ordinals.end;
}

inline int NodeTypeNamed(const GraphInfo& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.node_types, name);
  if (found != graph.node_types.end()) return static_cast<int>(found - graph.node_types.begin());
  if (name.empty() && graph.node_types.size() < 2) return 0;
  throw InputError("the dataset has no node type \"{}\"; it has {}", name,
                   graph.node_types.empty() ? "no types" : Join(graph.node_types, ", "));
}

inline int EdgeTypeNamed(const GraphInfo& graph, const std::string& name) {
  std::vector<std::string> names;
  for (const EdgeType& type : graph.edge_types) {
    if (type.name == name) return static_cast<int>(names.size());
    names.push_back(type.name);
  }
  throw InputError("the dataset has no edge type \"{}\"; it has {:.600}", name,
                   names.empty() ? "no types" : Join(names, ", "));
}

// The type whose edges are the reverses of this one's, unless it is directed.
inline std::optional<int> ReverseOf(const GraphInfo& graph, int type) {
  if (graph.edge_types.empty()) return graph.directed ? std::nullopt : std::optional(0);
  const EdgeType& edges = graph.edge_types[type];
  if (edges.directed) return std::nullopt;
  if (edges.source == edges.target && !edges.oriented) return type;
  const bool is_reverse = type > 0 && edges.name == "rev_" + graph.edge_types[type - 1].name;
  return is_reverse ? type - 1 : EdgeTypeNamed(graph, "rev_" + edges.name);
}

// Of a type and its reverse, the one that the input had.
inline int GivenTypeOf(const GraphInfo& graph, int type) {
  return std::min(type, ReverseOf(graph, type).value_or(type));
}

}  // namespace mqgnn
