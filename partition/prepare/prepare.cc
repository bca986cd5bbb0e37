#include "partition/prepare/prepare.h"

#include <algorithm>
#include <set>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "partition/prepare/edge_rows.h"
#include "partition/prepare/features.h"
#include "partition/prepare/labels.h"
#include "partition/prepare/links.h"
#include "partition/prepare/splits.h"
#include "partition/prepare/text_columns.h"

namespace mqgnn {
namespace {

// What is known of the whole graph before its nodes and edges are prepared.
struct Context {
  const ReadGraph& read;
  const Recipe& recipe;
  const Workspace& workspace;
  std::vector<int64_t> starts;
  std::optional<Timeline> timeline;
  std::optional<EdgeExamples> examples;
};

std::string ColumnOf(const ReadGraph& read, const NodeSet& nodes, std::string_view name) {
  return read.nodes.size() > 1 ? Format("{}.{}", nodes.name(), name) : std::string(name);
}

// The nodes of a graph in a set share its split.
bool HasTimedLabels(const NodeSet& nodes) {
  return nodes.times && nodes.labels.texts && !nodes.texts.contains(kGraphColumn);
}

NodeColumn TimeColumn(std::string name, const std::shared_ptr<const std::vector<double>>& all,
                      Range nodes) {
  const auto scan = [all, nodes](const RowVisitor& visit) {
    for (const Range rows : Chunks(nodes.size(), kBlockBytes / 8))
      visit({rows, std::as_bytes(Within(Within(*all, nodes), rows))});
  };
  return {{.name = std::move(name), .dtype = DType::Of<double>()}, scan, 8 * nodes.size()};
}

// Timed nodes without a split of their own are training data until the edges' validation starts.
std::vector<int8_t> FittedOn(std::vector<int8_t> splits, std::span<const double> times,
                             const std::optional<EdgeExamples>& examples) {
  if (!examples || !examples->training_end || std::ranges::count(splits, Index(Split::kTrain)) > 0)
    return splits;
  for (size_t node = 0; node < times.size(); ++node) {
    if (times[node] < *examples->training_end) splits[node] = Index(Split::kTrain);
  }
  return splits;
}

void AddNodes(const Context& context, int index, InputGraph& graph) {
  const NodeSet& nodes = context.read.nodes[index];
  const Recipe& recipe = context.recipe;
  const Workspace& workspace = context.workspace;
  const int type = context.read.nodes.size() > 1 ? index : kAllTypes;
  const Timeline timeline = context.timeline.value_or(Timeline{});
  const Range ordinals{context.starts[index], context.starts[index + 1]};
  const auto times = nodes.times ? Within(*timeline.nodes, ordinals) : std::span<const double>();
  const auto name = [&](std::string_view column) { return ColumnOf(context.read, nodes, column); };
  const auto add = [&](std::optional<NodeColumn> column) {
    if (!column) return;
    column->column.node_type = type;
    graph.columns.push_back(std::move(*column));
  };
  const Labels labels = PrepareLabels(nodes, name(kLabelColumn), recipe, workspace);
  const bool by_time = labels.column && HasTimedLabels(nodes);
  const std::vector<int8_t> splits =
      nodes.has_split && !recipe.split && (recipe.split_at.empty() || !by_time)
          ? GivenSplits(nodes, labels)
      : by_time ? SplitsByTime(times, labels, recipe, timeline.clock, graph.info.transforms)
                : DrawSplits(nodes, labels, recipe, graph.info.transforms);
  add(PrepareFeatures({nodes, labels, FittedOn(splits, times, context.examples)},
                      name(kFeatureColumn), recipe, workspace, graph.info.transforms));
  add(labels.column);
  if (nodes.times) add(TimeColumn(name(kTimeColumn), timeline.nodes, ordinals));
  for (const auto& [column, texts] : nodes.texts) {
    const TextScan scan = [&nodes, &texts](const auto& visit) {
      texts->ForEach([&](int64_t, std::string_view text) { visit(text); });
      for (int64_t node = texts->size(); node < nodes.count(); ++node) visit("");
    };
    add(column == kGraphColumn ? IdColumn(name(column), scan) : TextColumn(name(column), scan));
  }
  std::ranges::copy(splits, std::back_inserter(graph.splits));
}

EdgeSet LoopsOf(Range nodes, int type) {
  const auto scan = [nodes](const EdgeVisitor& visit) {
    std::vector<Edge> loops;
    for (int64_t node = nodes.begin; node < nodes.end; ++node) {
      loops.push_back({static_cast<Vertex>(node), static_cast<Vertex>(node)});
      if (loops.size() == 1 << 15 || node + 1 == nodes.end) visit(std::exchange(loops, {}), {});
    }
  };
  return {.scan = scan, .count = nodes.size(), .type = type, .implied = true};
}

// Undirected edges between two types of node, and oriented ones, get their reverses as a type of
// its own.
void AddEdges(const Context& context, InputGraph& graph) {
  const auto& [read, recipe, workspace, starts, timeline, examples] = context;
  const EdgeRows rows(read, timeline, examples, recipe, graph.info);
  std::vector<EdgeType> types;
  std::vector<EdgeSet> sets;
  while (sets.size() < read.edges.size()) sets.push_back(rows.SetOf(sets.size()));
  for (size_t index = 0; EdgeSet& set : sets) {
    const EdgeType& type = read.edges[index++].type;
    set.type = static_cast<int>(types.size());
    types.push_back(type);
    graph.info.directed |= type.directed;
    if (type.directed) continue;
    if (type.source != type.target || type.oriented)
      types.push_back({"rev_" + type.name, type.target, type.source, false, type.oriented});
    set.reverse_type = static_cast<int>(types.size()) - 1;
  }
  if (!examples) HoldOutLinks(read, recipe, workspace, sets, graph);
  for (const EdgeSet& set : sets) {
    const EdgeType& type = types[set.type];
    graph.edges.push_back(set);
    if (recipe.self_loops == "add" && type.source == type.target) {
      graph.edges.push_back(LoopsOf({starts[type.source], starts[type.source + 1]}, set.type));
      graph.edges.back().events = set.events;
      rows.AddBlankRows(graph.edges.back());
    }
  }
  if (recipe.self_loops != "drop")
    graph.info.transforms.push_back(
        {.kind = std::string(kSelfLoops), .names = {recipe.self_loops}});
  Narrow<uint16_t>(types.size(), "the number of edge types");
  for (std::set<std::string> seen; const EdgeType& type : types) {
    if (!seen.insert(type.name).second)
      throw InputError("two types of edge are called {}; rename one", type.name);
  }
  if (!graph.info.node_types.empty()) graph.info.edge_types = types;
}

void CheckResult(const Context& context, const InputGraph& graph) {
  const auto& [read, recipe, workspace, starts, timeline, examples] = context;
  const bool timed_examples = examples && read.edges[examples->index].list.values.times;
  if (!recipe.split_at.empty() && !recipe.like && !timed_examples &&
      std::ranges::none_of(read.nodes, HasTimedLabels)) {
    throw InputError(
        "--split-at divides labelled nodes that have times, or one type of timed edge; label some, "
        "or pass --link-type");
  }
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(
        graph.columns, [&](const NodeColumn& each) { return each.column.name.ends_with(name); });
  };
  if (recipe.split && !recipe.like && !has(kLabelColumn) && (!examples || recipe.link_split))
    throw InputError("--split divides the labelled nodes, and the input has none");
  if (!read.unread_split.empty() && !recipe.split &&
      std::ranges::count(graph.info.transforms, kDrawnSplit, &Transform::kind) > 0) {
    throw InputError(
        "{} may hold a split, and is not read; name the splits with --train-nodes, --valid-nodes "
        "and "
        "--test-nodes, or draw them with --split 0.8,0.1,0.1",
        read.unread_split);
  }
  if (has(kLabelColumn) && std::ranges::count(graph.splits, Index(Split::kTrain)) == 0) {
    LogWarning("the split has no training nodes; --split draws one at random");
  }
  if ((recipe.scaling == Scaling::kAll || recipe.normalize_rows || recipe.float16) &&
      !recipe.like && !has(kFeatureColumn) &&
      (recipe.binary || recipe.normalize_rows || recipe.float16 ||
       graph.info.edge_feature_width() == 0)) {
    throw InputError(
        "--binary, --standardize, --normalize-rows and --float16 change features, and the input "
        "has none");
  }
}

}  // namespace

InputGraph Prepare(const ReadGraph& read, const Recipe& recipe, const Workspace& workspace) {
  if (recipe.binary && read.nodes.size() > 1) {
    throw InputError("--binary takes one type of node, and the input has {}", read.nodes.size());
  }
  InputGraph graph;
  graph.columns.push_back(IdColumn(std::string(kIdColumn), [&read](const auto& visit) {
    for (const NodeSet& nodes : read.nodes) nodes.ForEachId(visit);
  }));
  Context context{read, recipe, workspace, FirstNodes(read)};
  std::vector<Transform>& transforms = graph.info.transforms;
  context.timeline = Timeline::Of(read, recipe, transforms);
  context.examples = EdgeExamples::Of(read, context.timeline, recipe, workspace, transforms);
  for (int type = 0; const NodeSet& nodes : read.nodes) {
    AddNodes(context, type++, graph);
    if (!nodes.name().empty()) {
      graph.info.node_types.push_back(nodes.name());
      graph.type_starts.push_back(graph.nodes);
    }
    graph.nodes += nodes.count();
  }
  AddEdges(context, graph);
  std::vector<std::string> options = recipe.options;
  if (recipe.drops_all_loops && (!graph.info.edge_columns.empty() ||
                                 std::ranges::any_of(read.edges, &ReadEdges::is_relation)))
    options.emplace_back("self-loops=drop");
  for (const NodeSet& nodes : read.nodes) {
    const std::string name = ColumnOf(read, nodes, kFeatureColumn);
    const auto is_it = [&](const NodeColumn& each) { return each.column.name == name; };
    if (context.timeline && std::ranges::none_of(graph.columns, is_it))
      options.push_back(std::string(kLacks) + name);
  }
  if (recipe.like && std::ranges::none_of(graph.edges, &EdgeSet::weighted) &&
      std::ranges::any_of(read.edges, [](const ReadEdges& set) { return set.list.has_weights(); }))
    options.push_back(Format("{}=ones", kUnitWeightsOption));
  if (!read.metric.empty()) options.push_back("metric=" + read.metric);
  transforms.push_back({.kind = std::string(kGivenOptions), .names = options});
  CheckResult(context, graph);
  return graph;
}

}  // namespace mqgnn
