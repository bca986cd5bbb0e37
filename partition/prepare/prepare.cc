#include "partition/prepare/prepare.h"

#include <algorithm>
#include <set>

#include "common/base/error.h"
#include "common/base/log.h"
#include "partition/prepare/features.h"
#include "partition/prepare/labels.h"
#include "partition/prepare/links.h"
#include "partition/prepare/splits.h"
#include "partition/prepare/text_columns.h"

namespace mqgnn {
namespace {

void AddNodes(const NodeSet& nodes, int type, const Recipe& recipe, const Workspace& workspace,
              InputGraph& graph) {
  const auto name = [&](std::string_view column) {
    return type == kAllTypes ? std::string(column) : Format("{}.{}", nodes.name(), column);
  };
  const auto add = [&](std::optional<NodeColumn> column) {
    if (!column) return;
    column->column.node_type = type;
    graph.columns.push_back(std::move(*column));
  };
  const Labels labels = PrepareLabels(nodes, name(kLabelColumn), recipe, workspace);
  const std::vector<int8_t> splits = nodes.has_split && !recipe.split
                                         ? GivenSplits(nodes, labels)
                                         : DrawSplits(nodes, labels, recipe, graph.info.transforms);
  add(PrepareFeatures({nodes, labels, splits}, name(kFeatureColumn), recipe, workspace,
                      graph.info.transforms));
  add(labels.column);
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

// Undirected edges between two types of node get their reverses as a type of its own.
void AddEdges(const ReadGraph& read, const std::vector<int64_t>& starts, const Recipe& recipe,
              const Workspace& workspace, InputGraph& graph) {
  std::vector<EdgeType> types;
  std::vector<EdgeSet> sets;
  sets.reserve(read.edges.size());
  for (const auto& [list, type, held_out] : read.edges)
    sets.push_back(list.AsSet(
        {static_cast<Vertex>(starts[type.source]), static_cast<Vertex>(starts[type.target])}));
  HoldOutLinks(read, recipe, workspace, sets, graph);
  for (size_t index = 0; EdgeSet& set : sets) {
    const EdgeType& type = read.edges[index++].type;
    set.type = static_cast<int>(types.size());
    types.push_back(type);
    graph.info.directed |= type.directed;
    if (!type.directed) {
      if (type.source != type.target)
        types.push_back({"rev_" + type.name, type.target, type.source});
      set.reverse_type = static_cast<int>(types.size()) - 1;
    }
    graph.edges.push_back(set);
    if (recipe.self_loops == "add" && type.source == type.target) {
      graph.edges.push_back(LoopsOf({starts[type.source], starts[type.source + 1]}, set.type));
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

void CheckResult(const ReadGraph& read, const InputGraph& graph, const Recipe& recipe) {
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(
        graph.columns, [&](const NodeColumn& each) { return each.column.name.ends_with(name); });
  };
  if (recipe.split && !recipe.like && !has(kLabelColumn))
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
      !recipe.like && !has(kFeatureColumn)) {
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
  std::vector<int64_t> starts = {0};
  for (int type = 0; const NodeSet& nodes : read.nodes) {
    AddNodes(nodes, read.nodes.size() > 1 ? type++ : kAllTypes, recipe, workspace, graph);
    if (!nodes.name().empty()) {
      graph.info.node_types.push_back(nodes.name());
      graph.type_starts.push_back(graph.nodes);
    }
    starts.push_back(graph.nodes += nodes.count());
  }
  AddEdges(read, starts, recipe, workspace, graph);
  graph.info.transforms.push_back({.kind = std::string(kGivenOptions), .names = recipe.options});
  CheckResult(read, graph, recipe);
  return graph;
}

}  // namespace mqgnn
