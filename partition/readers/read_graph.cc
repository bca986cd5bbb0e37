#include "partition/readers/read_graph.h"

#include "common/base/kinds.h"
#include "common/base/log.h"
#include "partition/readers/edge_arrays.h"
#include "partition/readers/edge_table.h"
#include "partition/readers/input_files.h"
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

EdgeList ReadEdgeFile(const EdgeSpec& spec, const std::string& node_sizes, Reading& reading,
                      NodeSet& sources, NodeSet& targets) {
  const std::optional<SparseInput> matrix = OpenSparse(spec.file, reading.workspace);
  const bool table = !matrix && spec.graph_sizes.empty() && IsTable(KindOfSource(spec.file));
  if (!spec.weights.empty() && (matrix || table)) {
    throw InputError("{} goes with an array of edges; give {} a column or values instead",
                     spec.weights, spec.file);
  }
  if (!table && !(spec.source_column + spec.target_column + spec.weight_column).empty()) {
    throw InputError("{} is not a table, so it has no columns to name", spec.file);
  }
  if (matrix) return ReadEdgeMatrix(*matrix, reading, sources, targets);
  return table ? ReadEdgeTable(spec, reading, sources, targets)
               : ReadEdgeArray(spec, node_sizes, reading, sources, targets);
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
  ReadGraph graph;
  for (const NodeSpec& nodes : spec.nodes) {
    NodeSet& set = graph.nodes.emplace_back(nodes.name, reading);
    if (!nodes.typed_lines.empty())
      ReadTypedLines(nodes.typed_lines, NamesOf(spec.nodes), reading, set);
    ReadNodes(nodes, reading, set);
  }
  for (const EdgeSpec& edges : spec.edges) {
    const int source = TypeNamed(spec, edges.source_type, edges);
    const int target = TypeNamed(spec, edges.target_type, edges);
    graph.edges.push_back({ReadEdgeFile(edges, spec.nodes[source].graph_sizes, reading,
                                        graph.nodes[source], graph.nodes[target]),
                           {edges.name, source, target, edges.directed.value_or(directed)}});
    for (const Split split : {Split::kValid, Split::kTest}) {
      EdgeSpec held = edges;
      held.file = split == Split::kValid ? edges.valid : edges.test;
      held.weights = held.weight_column = "";
      if (held.file.empty()) continue;
      graph.edges.back().held_out[Index(split)] =
          ReadEdgeFile(held, "", reading, graph.nodes[source], graph.nodes[target]);
    }
  }
  for (size_t type = 0; type < spec.nodes.size(); ++type) {
    ReadFilesByNode(spec.nodes[type], reading, graph.nodes[type]);
    graph.nodes[type].DropIndex();
  }
  if (reading.nodes == 0)
    throw InputError("{} holds no nodes", spec.edges.empty() ? "the input" : spec.edges[0].file);
  return graph;
}

}  // namespace mqgnn
