#include "partition/readers/table_input.h"

#include <memory>

#include "common/base/error.h"
#include "partition/readers/npy_input.h"
#include "partition/readers/table.h"

namespace mqgnn {
namespace {

std::vector<Edge> ReadEdges(const TableInputOptions& options, IdIndex& index, InputGraph& graph) {
  const std::vector queries = {
      ColumnQuery::For("--source-column", options.source_column, {"source", "src", "from"}),
      ColumnQuery::For("--target-column", options.target_column, {"target", "dst", "to"})};
  Table table(options.edges, queries);
  const size_t source_column = table.Find(queries[0]).value();
  const size_t target_column = table.Find(queries[1]).value();
  if (source_column == target_column) {
    throw InputError("the source and the target are both the column \"{}\"",
                     table.header()[source_column]);
  }
  const bool add = options.nodes.empty() || options.unknown_nodes == "add";

  std::string first_unknown;
  const auto find = [&](size_t column) -> std::optional<Vertex> {
    if (const auto known = index.Find(table.cell(column))) return known;
    const std::string_view id = table.Text(column);
    if (id.empty()) throw InputError("{}: \"{}\" is empty", table.Where(), table.header()[column]);
    if (add) return index.Add(id, graph);
    if (first_unknown.empty()) {
      first_unknown = Format("{}: node \"{}\" is not in {}", table.Where(), id, options.nodes);
    }
    return std::nullopt;
  };
  std::vector<Edge> edges;
  int64_t unknown = 0;
  while (table.Next()) {
    const std::optional<Vertex> source = find(source_column);
    const std::optional<Vertex> target = find(target_column);
    if (source && target) {
      edges.push_back({.source = *source, .target = *target});
    } else {
      ++unknown;
    }
  }
  if (unknown > 0 && options.unknown_nodes == "error") {
    throw InputError("{} ({}); add the nodes, or pass --unknown-nodes drop or --unknown-nodes add",
                     first_unknown, FormatCount(unknown, "such edge"));
  }
  if (unknown > 0) {
    graph.notes.push_back(Format("dropped {} of unknown nodes", FormatCount(unknown, "edge")));
  }
  std::vector<std::string> unused;
  for (size_t column = 0; column < table.header().size(); ++column) {
    const std::string& name = table.header()[column];
    if (column != source_column && column != target_column && !name.empty()) unused.push_back(name);
  }
  if (!unused.empty()) graph.notes.push_back("edge columns not used: " + Join(unused, ", "));
  return edges;
}

// Nodes from `listed` on came from the edge table alone.
void FillInAddedNodes(int64_t listed, InputGraph& graph) {
  if (!graph.labels.empty()) graph.labels.resize(graph.nodes, kNoLabel);
  graph.read_features = [listed, read = std::move(graph.read_features)](Vertex node,
                                                                        std::span<float> row) {
    if (node < listed) {
      read(node, row);
    } else {
      std::ranges::fill(row, 0.0F);
    }
  };
  graph.notes.push_back(Format("added {} with zero features and no label",
                               FormatCount(graph.nodes - listed, "unknown node")));
}

}  // namespace

InputGraph ReadTables(const TableInputOptions& options) {
  InputGraph graph;
  IdIndex index;
  if (!options.nodes.empty()) {
    NodeTableOptions node_options = options.node_table;
    node_options.read_features = options.features.empty();
    ReadNodeTable(options.nodes, node_options, index, graph);
  }
  if (!options.features.empty()) {
    if (options.nodes.empty()) {
      throw InputError("--features needs --nodes, whose rows say which node each feature row is");
    }
    AttachNpyFeatures(options.features, graph);
  }
  const int64_t listed = graph.nodes;
  const auto edges = std::make_shared<std::vector<Edge>>(ReadEdges(options, index, graph));
  graph.scan_edges = [edges](const EdgeVisitor& visit) { visit(*edges); };
  if (!options.nodes.empty() && graph.nodes > listed) FillInAddedNodes(listed, graph);
  return graph;
}

}  // namespace mqgnn
