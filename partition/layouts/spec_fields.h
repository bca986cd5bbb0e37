#pragma once

#include <array>
#include <string_view>

#include "partition/readers/graph_spec.h"

// The settings that are both options of `partition` and keys of a schema.
namespace mqgnn {

template <class Spec>
struct SpecField {
  std::string_view option;
  std::string_view placeholder;  // FILE for a source.
  std::string Spec::* member;
  std::string_view help;
  bool on_values = false;  // Whether it names a column of the edges' times, features or labels.

  std::string_view key() const { return option == "nodes" || option == "edges" ? "file" : option; }
  bool is_file() const { return placeholder == "FILE"; }
};

inline constexpr auto kEdgeFields = std::to_array<SpecField<EdgeSpec>>({
    {"edges", "FILE", &EdgeSpec::file, "A table, array or matrix of edges, in place of INPUT"},
    {"weights", "FILE", &EdgeSpec::weights, "A weight for each edge of an array"},
    {"edge-features", "FILE", &EdgeSpec::features, "A matrix with a row for each edge of an array"},
    {"edge-times", "FILE", &EdgeSpec::times, "A time for each edge of an array"},
    {"valid-edges", "FILE", &EdgeSpec::valid,
     "Edges to validate link prediction on, in the form of --edges"},
    {"test-edges", "FILE", &EdgeSpec::test,
     "Edges to test link prediction on, in the form of --edges"},
    {"source-column", "NAME", &EdgeSpec::source_column,
     "The column of the edges' sources, if it is not called source, src, from, head or subject"},
    {"target-column", "NAME", &EdgeSpec::target_column,
     "The column of the edges' targets, if it is not called target, dst, to, tail or object"},
    {"relation-column", "NAME", &EdgeSpec::relation_column,
     "Each of its values is a type of edge, as in a knowledge graph; or none"},
    {"weight-column", "NAME", &EdgeSpec::weight_column,
     "The column of the edges' weights, if it is not called weight; none leaves weights out"},
    {"time-column", "NAME", &EdgeSpec::time_column,
     "The column of the edges' or nodes' times, if it is not called time, timestamp, ts or date; "
     "none leaves times out",
     true},
    {"edge-feature-columns", "NAME,...", &EdgeSpec::feature_columns,
     "Numbers or categories that are known with the edge; none leaves features out", true},
    {"edge-label-column", "NAME", &EdgeSpec::label_column,
     "Classes or numbers to learn, for train --task edge", true},
    {"outcome-columns", "NAME,...", &EdgeSpec::outcome_columns,
     "Features that only later examples see (default: the other numbers of timed edges), or none",
     true},
    {"repeats", "keep|merge", &EdgeSpec::repeats,
     "Whether repeated edges stay apart, or become the earliest of them (default: keep those with "
     "times, features, labels or differing weights)"},
    {"edge-split-column", "NAME", &EdgeSpec::split_column,
     "The column of the edges' split, if it is not called split; none keeps all edges in the "
     "graph"},
    {"source-type", "NAME", &EdgeSpec::source_type,
     "What the sources are, such as user; with another --target-type, each end has ids of its own"},
    {"target-type", "NAME", &EdgeSpec::target_type, "What the targets are, such as item"},
});

inline constexpr auto kNodeFields = std::to_array<SpecField<NodeSpec>>({
    {"nodes", "FILE", &NodeSpec::table,
     "A table of nodes: id, label, split, and numeric columns as features"},
    {"features", "FILE", &NodeSpec::features,
     "A matrix with a row for each node, a table with ids, or a JSON map from id to indices"},
    {"labels", "FILE", &NodeSpec::labels,
     "A line or row for each node, or a table of id and label"},
    {"text", "FILE", &NodeSpec::text, "A line of text for each node"},
    {"graph-ids", "FILE", &NodeSpec::graph_ids, "The graph of each node, in a set of graphs"},
    {"train-nodes", "FILE", &NodeSpec::train,
     "The training nodes: a mask, an array of positions, or a line for each id"},
    {"valid-nodes", "FILE", &NodeSpec::valid, "The validation nodes, in the form of --train-nodes"},
    {"test-nodes", "FILE", &NodeSpec::test, "The test nodes, in the form of --train-nodes"},
    {"id-column", "NAME", &NodeSpec::id_column,
     "The column of the nodes' ids, if it is not called id or node_id; none reads --features or "
     "--labels in the nodes' order"},
    {"label-column", "NAME", &NodeSpec::label_column,
     "The column of the nodes' labels, if it is not called label"},
    {"no-label", "TEXT", &NodeSpec::no_label,
     "What marks a node or edge without a label, such as -1"},
    {"split-column", "NAME", &NodeSpec::split_column,
     "The column of the nodes' split, if it is not called split; none leaves it out"},
    {"text-column", "NAME", &NodeSpec::text_column, "Text to keep with each node"},
    {"path-column", "NAME", &NodeSpec::path_column, "A file's path to keep with each node"},
    {"graph-column", "NAME", &NodeSpec::graph_column, "The graph of each node, in a set of graphs"},
    {"feature-columns", "NAME,...", &NodeSpec::feature_columns,
     "The only numeric columns to take as features, whatever their names"},
    {"categorical-columns", "NAME,...", &NodeSpec::categorical_columns,
     "Columns whose values each become a feature of 0 or 1; past 10,000 values they are hashed"},
    {"slot-columns", "NAME,...", &NodeSpec::slot_columns,
     "Columns of discrete attributes, for embed; a cell may have several, between ; or |"},
    {"ignore-columns", "NAME,...", &NodeSpec::ignored_columns, "Node columns to leave out"},
});

inline constexpr auto kLabelKinds =
    std::to_array<std::string_view>({"auto", "class", "several", "number"});

}  // namespace mqgnn
