#include "partition/readers/read_graph.h"

#include "common/base/chunks.h"
#include "common/base/kinds.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/input_files.h"
#include "partition/readers/date_columns.h"
#include "partition/readers/edge_arrays.h"
#include "partition/readers/edge_table.h"
#include "partition/readers/node_files.h"
#include "partition/readers/ogb_links.h"
#include "partition/readers/pglbox_nodes.h"
#include "partition/readers/references.h"

namespace mqgnn {
namespace {

int TypeNamed(const GraphSpec& spec, const std::string& name, const EdgeSpec& edges) {
  const auto found = std::ranges::find(spec.nodes, name, &NodeSpec::name);
  if (found == spec.nodes.end())
    throw InputError(R"(the edges "{}" name the node type "{}", which is not declared)", edges.name,
                     name);
  return static_cast<int>(found - spec.nodes.begin());
}

ListsByRelation ReadEdgeFile(const EdgeSpec& spec, const std::string& node_sizes, Reading& reading,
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
      !(spec.source_column + spec.target_column + named(spec.weight_column) + spec.label_column +
        named(spec.split_column) + named(spec.relation_column) + named(spec.time_column) +
        named(spec.feature_columns) + named(spec.outcome_columns))
           .empty()) {
    throw InputError("{} is not a table, so it has no columns to name", spec.file);
  }
  if (table) return ReadEdgeTable(spec, reading, sources, targets);
  EdgeList list = matrix ? ReadEdgeMatrix(*matrix, reading, sources, targets)
                         : ReadEdgeArray(spec, node_sizes, reading, sources, targets);
  if (spec.weight_column == "none") list.DropWeights(reading.workspace.folder);
  if (spec.relations.empty() || spec.relation_column == "none") return {{"", {list}}};
  return SortByRelation(list, spec.relations, reading.workspace);
}

void ReadHeldOut(const EdgeSpec& spec, Split split, Reading& reading, std::array<NodeSet*, 2> ends,
                 ListsByRelation& all) {
  EdgeSpec held = spec;
  held.file = split == Split::kValid ? spec.valid : spec.test;
  held.weights = held.weight_column = "";
  held.split_column = held.time_column = held.feature_columns = "none";
  held.model.reset();
  const EdgeValues& values = all.begin()->second[Index(Split::kTrain)].value().values;
  if (held.file.empty() || values.splits) return;
  if (values.events) {
    throw InputError(
        "the edges of {} have no times; pass --split-at instead, or --time-column none", held.file);
  }
  if (std::ranges::any_of(all,
                          [&](const auto& one) { return one.second[Index(split)].has_value(); })) {
    throw InputError(
        "both {} and a column of {} give {} links; leave the file out, or pass "
        "--edge-split-column none",
        held.file, spec.file, kSplitNames[Index(split)]);
  }
  for (const auto& [name, lists] : ReadEdgeFile(held, "", reading, *ends[0], *ends[1])) {
    EdgeLists& own = all[name];
    if (!own[Index(Split::kTrain)]) own[Index(Split::kTrain)].emplace(reading.workspace.folder);
    own[Index(split)] = lists[Index(Split::kTrain)];
  }
}

// Some collections of triples have the tail before the relation.
void RequireFewRelations(const EdgeSpec& spec, const ListsByRelation& all, const NodeSet& targets) {
  constexpr int64_t kSurelyFew = 100;
  std::vector<bool> seen(targets.count());
  for (const auto& [name, lists] : all) {
    lists[Index(Split::kTrain)].value().AsSet({0, 0}).scan([&](std::span<const Edge> edges, auto) {
      for (const Edge edge : edges) seen[edge.target] = true;
    });
  }
  const int64_t count = std::ranges::count(seen, true);
  if (std::ssize(all) <= std::max(count, kSurelyFew) || !ParseInteger(spec.relation_column)) return;
  throw InputError(
      "{} has {} and only {}, so its columns seem to be in another order; pass their places in "
      "--source-column, --relation-column and --target-column",
      spec.file, FormatCount(std::ssize(all), "relation"), FormatCount(count, "target"));
}

// Adds one type of edge, or one for each relation.
void ReadEdgeTypes(const EdgeSpec& spec, const EdgeType& type, const std::string& node_sizes,
                   Reading& reading, ReadGraph& graph) {
  const std::array ends = {&graph.nodes[type.source], &graph.nodes[type.target]};
  ListsByRelation all = ReadEdgeFile(spec, node_sizes, reading, *ends[0], *ends[1]);
  if (all.empty()) throw InputError("{} lists no edges", spec.file);
  if (all.size() > 1) RequireFewRelations(spec, all, *ends[1]);
  for (const Split split : {Split::kValid, Split::kTest})
    ReadHeldOut(spec, split, reading, ends, all);
  for (auto& [name, lists] : all) {
    EdgeList list = std::exchange(lists[Index(Split::kTrain)], std::nullopt).value();
    // An event has its direction as a column.
    const bool relation = (spec.is_relation || !name.empty()) && !list.values.events;
    graph.edges.push_back(
        {std::move(list),
         {name.empty() ? type.name : name, type.source, type.target, type.directed,
          relation && !type.directed && type.source == type.target},
         lists,
         spec.repeats,
         relation});
  }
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

bool HasTimes(const ReadGraph& graph) {
  const auto is_timed = [](const ReadEdges& edges) {
    return edges.list.values.times && !edges.of_rows;
  };
  return std::ranges::any_of(graph.edges, is_timed) ||
         std::ranges::any_of(graph.nodes, [](const NodeSet& set) { return set.times.has_value(); });
}

int64_t FeatureCount(const ReadGraph& graph) {
  int64_t count = 0;
  for (const NodeSet& nodes : graph.nodes) {
    for (const FeatureBlock& block : nodes.features) {
      const int64_t width = block.category_of.empty() && !block.sparse ? block.width : 1;
      count = std::min(count + nodes.count() * width, int64_t{1} << 60);
    }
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
    ReadEdgeTypes(edges, {edges.name, source, target, edges.directed.value_or(directed)},
                  spec.nodes[source].graph_sizes, reading, graph);
  }
  FollowReferences(spec, reading, graph);
  for (int type = 0; type < std::ssize(files); ++type) {
    if (files[type].may_have_counted_heading()) RequireEdgeAtLastNode(graph, type);
    files[type].ReadById();
    NodeSet& nodes = graph.nodes[type];
    nodes.DropIndex();
    const NodeSpec& own = spec.nodes[type];
    if (!own.related) continue;
    AddDates(type, !nodes.time_name.empty(), reading.workspace.folder, graph);
    MarkGaps(own.model_features, nodes.features);
  }
  if (NodeSet& nodes = graph.nodes[0]; spec.nodes[0].features_from_edges &&
                                       nodes.features.empty() &&
                                       !graph.edges[0].list.values.features.empty())
    nodes.features = {MeansOfEdges(graph.edges[0].list, nodes.count(), reading.workspace)};
  if (!spec.link_split.empty()) ReadOgbLinks(spec, reading.workspace, graph);
  if (reading.nodes == 0)
    throw InputError("{} holds no nodes", spec.edges.empty() ? "the input" : spec.edges[0].file);
  return graph;
}

}  // namespace mqgnn
