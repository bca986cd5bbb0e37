#include "partition/readers/read_graph.h"

#include "common/base/kinds.h"
#include "common/base/log.h"
#include "common/tables/input_files.h"
#include "partition/readers/edge_arrays.h"
#include "partition/readers/edge_table.h"
#include "partition/readers/node_files.h"
#include "partition/readers/pglbox_nodes.h"

namespace mqgnn {
namespace {

int TypeNamed(const GraphSpec& spec, const std::string& name, const EdgeSpec& edges) {
  const auto found = std::ranges::find(spec.nodes, name, &NodeSpec::name);
  if (found == spec.nodes.end())
    throw InputError(R"(the edges "{}" name the node type "{}", which is not declared)", edges.name,
                     name);
  return static_cast<int>(found - spec.nodes.begin());
}

EdgeLists ReadEdgeFile(const EdgeSpec& spec, const std::string& node_sizes, Reading& reading,
                       NodeSet& sources, NodeSet& targets) {
  const std::optional<SparseInput> matrix = OpenSparse(spec.file, reading.workspace);
  const bool table =
      !matrix && spec.graph_sizes.empty() && IsTable(KindOfSource(spec.file, reading.workspace));
  if (!spec.weights.empty() && (matrix || table)) {
    throw InputError("{} goes with an array of edges; give {} a column or values instead",
                     spec.weights, spec.file);
  }
  if (!table && spec.inherited.empty() &&
      !(spec.source_column + spec.target_column + spec.weight_column).empty()) {
    throw InputError("{} is not a table, so it has no columns to name", spec.file);
  }
  if (table) return ReadEdgeTable(spec, reading, sources, targets);
  return {matrix ? ReadEdgeMatrix(*matrix, reading, sources, targets)
                 : ReadEdgeArray(spec, node_sizes, reading, sources, targets)};
}

ReadEdges ReadEdgeType(const EdgeSpec& spec, const EdgeType& type, const std::string& node_sizes,
                       Reading& reading, std::deque<NodeSet>& nodes) {
  EdgeLists lists = ReadEdgeFile(spec, node_sizes, reading, nodes[type.source], nodes[type.target]);
  for (const Split split : {Split::kValid, Split::kTest}) {
    EdgeSpec held = spec;
    held.file = split == Split::kValid ? spec.valid : spec.test;
    held.weights = held.weight_column = "";
    held.split_column = "none";
    if (held.file.empty()) continue;
    if (lists[Index(split)]) {
      throw InputError(
          "both {} and a column of {} give {} links; leave the file out, or pass "
          "--edge-split-column none",
          held.file, spec.file, kSplitNames[Index(split)]);
    }
    lists[Index(split)] =
        ReadEdgeFile(held, "", reading, nodes[type.source], nodes[type.target])[0];
  }
  return {std::exchange(lists[Index(Split::kTrain)], std::nullopt).value(), type, lists};
}

// A heading that is counted as a row leaves a last node that no edge names.
void RequireEdgeAtLastNode(const ReadGraph& graph, int type) {
  const NodeSet& nodes = graph.nodes[type];
  bool found = false;
  for (const ReadEdges& edges : graph.edges) {
    edges.list.AsSet({0, 0}).scan([&](std::span<const Edge> some, std::span<const float>) {
      for (const auto [source, target] : some) {
        found |= (edges.type.source == type && source + 1 == nodes.count()) ||
                 (edges.type.target == type && target + 1 == nodes.count());
      }
    });
  }
  if (!found)
    throw InputError("no edge names the last of {}; {}", FormatCount(nodes.count(), "node"),
                     nodes.doubt);
}

}  // namespace

int64_t FeatureCount(const ReadGraph& graph) {
  int64_t count = 0;
  for (const NodeSet& nodes : graph.nodes) {
    for (const FeatureBlock& block : nodes.features)
      count = std::min(count + nodes.count() * block.width, int64_t{1} << 60);
  }
  return count;
}

ReadGraph Read(const GraphSpec& spec, bool directed, Reading& reading) {
  for (const std::string& note : spec.notes) LogInfo("{}", note);
  ReadGraph graph{.unread_split = spec.unread_split};
  std::deque<NodeFiles> files;
  for (const NodeSpec& nodes : spec.nodes) {
    NodeSet& set = graph.nodes.emplace_back(nodes.name, reading);
    if (!nodes.typed_lines.empty())
      ReadTypedLines(nodes.typed_lines, NamesOf(spec.nodes), reading, set);
    files.emplace_back(nodes, reading, set);
  }
  for (const EdgeSpec& edges : spec.edges) {
    const int source = TypeNamed(spec, edges.source_type, edges);
    const int target = TypeNamed(spec, edges.target_type, edges);
    graph.edges.push_back(
        ReadEdgeType(edges, {edges.name, source, target, edges.directed.value_or(directed)},
                     spec.nodes[source].graph_sizes, reading, graph.nodes));
  }
  for (int type = 0; type < std::ssize(files); ++type) {
    if (files[type].may_have_counted_heading()) RequireEdgeAtLastNode(graph, type);
    files[type].ReadById();
    graph.nodes[type].DropIndex();
  }
  if (reading.nodes == 0)
    throw InputError("{} holds no nodes", spec.edges.empty() ? "the input" : spec.edges[0].file);
  return graph;
}

}  // namespace mqgnn
