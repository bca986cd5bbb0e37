#include "partition/readers/read_graph.h"

#include "common/base/chunks.h"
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
  for (const std::string& beside : {spec.weights, spec.time_column == "none" ? "" : spec.times,
                                    spec.feature_columns == "none" ? "" : spec.features}) {
    if (beside.empty() || !(matrix || table)) continue;
    throw InputError("{} goes with an array of edges; give {} a column or values instead", beside,
                     spec.file);
  }
  const auto named = [](const std::string& columns) { return columns == "none" ? "" : columns; };
  if (!table && spec.inherited.empty() &&
      !(spec.source_column + spec.target_column + spec.weight_column + spec.label_column +
        named(spec.time_column) + named(spec.feature_columns) + named(spec.outcome_columns))
           .empty()) {
    throw InputError("{} is not a table, so it has no columns to name", spec.file);
  }
  if (table) return ReadEdgeTable(spec, reading, sources, targets);
  return {matrix ? ReadEdgeMatrix(*matrix, reading, sources, targets)
                 : ReadEdgeArray(spec, node_sizes, reading, sources, targets)};
}

ReadEdges ReadEdgeType(const EdgeSpec& spec, const EdgeType& type, const std::string& node_sizes,
                       Reading& reading, std::deque<NodeSet>& nodes) {
  EdgeLists lists = ReadEdgeFile(spec, node_sizes, reading, nodes[type.source], nodes[type.target]);
  const EdgeValues& values = lists[Index(Split::kTrain)].value().values;
  for (const Split split : {Split::kValid, Split::kTest}) {
    EdgeSpec held = spec;
    held.file = split == Split::kValid ? spec.valid : spec.test;
    held.weights = held.weight_column = "";
    held.split_column = held.time_column = held.feature_columns = "none";
    held.model.reset();
    if (held.file.empty() || values.splits) continue;
    if (values.events) {
      throw InputError(
          "the edges of {} have no times; pass --split-at instead, or --time-column none",
          held.file);
    }
    if (lists[Index(split)]) {
      throw InputError(
          "both {} and a column of {} give {} links; leave the file out, or pass "
          "--edge-split-column none",
          held.file, spec.file, kSplitNames[Index(split)]);
    }
    lists[Index(split)] =
        ReadEdgeFile(held, "", reading, nodes[type.source], nodes[type.target])[0];
  }
  return {std::exchange(lists[Index(Split::kTrain)], std::nullopt).value(), type, lists,
          spec.repeats};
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

// Of all its edges in either direction, as the baselines of OGB have it.
FeatureBlock MeansOfEdges(const EdgeList& list, int64_t nodes, const Workspace& workspace) {
  const FeatureBlock& given = list.values.features[0];
  const int64_t width = given.width;
  workspace.Spare(nodes, nodes * (width + 1) * 8, " for the means of its edges' features");
  const auto sums = std::make_shared<std::vector<double>>(nodes * (width + 1));  // With a count.
  std::vector<float> values;
  int64_t done = 0;
  list.AsSet({0, 0}).scan([&](std::span<const Edge> edges, std::span<const float>) {
    for (const Range some : Chunks(std::ssize(edges), kBlockBytes / 4 / width)) {
      values.resize(some.size() * width);
      given.read({done + some.begin, done + some.end}, values.data());
      for (const float* row = values.data(); const Edge edge : Within(edges, some)) {
        for (const Vertex node : {edge.source, edge.target}) {
          double* sum = &(*sums)[node * (width + 1)];
          std::transform(row, row + width, sum, sum, std::plus());
          ++sum[width];
        }
        row += width;
      }
    }
    done += std::ssize(edges);
  });
  LogInfo("each node gets the mean of its edges' features");
  const auto read = [sums, width](Range rows, float* out) {
    for (int64_t node = rows.begin; node < rows.end; ++node) {
      const double* sum = &(*sums)[node * (width + 1)];
      for (int64_t i = 0; i < width; ++i)
        *out++ = static_cast<float>(sum[i] / std::max(sum[width], 1.0));
    }
  };
  return {.origin = given.origin, .rows = nodes, .width = width, .read = read};
}

}  // namespace

std::vector<int64_t> FirstNodes(const ReadGraph& graph) {
  std::vector<int64_t> starts = {0};
  for (const NodeSet& nodes : graph.nodes) starts.push_back(starts.back() + nodes.count());
  return starts;
}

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
  ReadGraph graph{.unread_split = spec.unread_split, .metric = spec.metric};
  std::deque<NodeFiles> files;
  for (const NodeSpec& nodes : spec.nodes) {
    NodeSet& set = graph.nodes.emplace_back(nodes.name, reading);
    if (!nodes.typed_lines.empty())
      ReadTypedLines(nodes.typed_lines, NamesOf(spec.nodes), reading, set);
    files.emplace_back(nodes, reading, set);
  }
  for (EdgeSpec edges : spec.edges) {
    if (spec.shares_time_column && files[0].has_named_times())
      edges.inherited.emplace("time-column");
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
  if (NodeSet& nodes = graph.nodes[0]; spec.nodes[0].features_from_edges &&
                                       nodes.features.empty() &&
                                       !graph.edges[0].list.values.features.empty())
    nodes.features = {MeansOfEdges(graph.edges[0].list, nodes.count(), reading.workspace)};
  if (reading.nodes == 0)
    throw InputError("{} holds no nodes", spec.edges.empty() ? "the input" : spec.edges[0].file);
  return graph;
}

}  // namespace mqgnn
