#include "partition/readers/edge_table.h"

#include <cmath>
#include <utility>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "partition/readers/cells.h"
#include "partition/readers/number_columns.h"

namespace mqgnn {
namespace {

std::vector<ColumnQuery> EndQueries(const EdgeSpec& spec) {
  return {ColumnQuery::For("--source-column", spec.source_column,
                           {"source", "src", "from", "source_id", "src_id", "from_id",
                            "source_node", "source_node_id"}),
          ColumnQuery::For("--target-column", spec.target_column,
                           {"target", "dst", "to", "target_id", "dst_id", "to_id", "target_node",
                            "target_node_id", "destination"})};
}

std::optional<size_t> FindWeights(const Table& table, const EdgeSpec& spec) {
  if (spec.weight_column == "none") return std::nullopt;
  if (spec.third_is_weight && spec.weight_column.empty() && table.columns().size() > 2) return 2;
  return table.Find(
      ColumnQuery::For("--weight-column", spec.weight_column, {"weight", "edge_weight"}));
}

std::array<size_t, 2> FindEnds(const Table& table, const EdgeSpec& spec) {
  const std::vector<ColumnQuery> queries = EndQueries(spec);
  const std::vector<TableColumn>& columns = table.columns();
  const std::optional<size_t> source = table.Find(queries[0]);
  const std::optional<size_t> target = table.Find(queries[1]);
  if (source && source == target) {
    throw InputError("the source and the target are both the column {}", table.Describe(*source));
  }
  if (source && target) return {*source, *target};
  if (columns.size() < 2)
    throw InputError("{} has one column, and an edge needs two", table.name());
  const bool only_two =
      columns.size() == 2 || (columns.size() == 3 && FindWeights(table, spec) == 2);
  const bool both_ids = !columns[0].id_space.empty() && !columns[1].id_space.empty();
  if (source.value_or(0) == 0 && target.value_or(1) == 1 && !columns[0].name.empty() &&
      (!table.has_header() || only_two || both_ids)) {
    return {0, 1};
  }
  throw InputError(
      "{} has no columns called source and target; its columns are {}; pass --source-column and "
      "--target-column",
      table.name(), table.Headings());
}

// Columns that only their place made the ends may be named after the two types, in either order.
std::array<size_t, 2> FindTypedEnds(const Table& table, const EdgeSpec& spec,
                                    std::array<NodeSet*, 2> nodes) {
  const auto [source, target] = FindEnds(table, spec);
  const auto named_after = [&](size_t column, const std::string& type) {
    return table.columns()[column].Matches({.names = {type, type + "_id"}, .chosen = true});
  };
  const bool reversed = nodes[0] != nodes[1] && spec.source_column.empty() &&
                        spec.target_column.empty() && named_after(source, nodes[1]->name()) &&
                        named_after(target, nodes[0]->name());
  return reversed ? std::array{target, source} : std::array{source, target};
}

// Empty for most ids.
std::string_view DoubtAbout(std::string_view id) {
  if (id.find('\n') != std::string_view::npos) return "spans lines; look for a stray quote";
  const bool whole = id.ends_with(".0") && ParseInteger(id.substr(0, id.size() - 2));
  return whole ? "is kept as written, and so differs from the same without .0" : "";
}

class EdgeTableReader {
 public:
  EdgeTableReader(Table& table, const EdgeSpec& spec, Reading& reading,
                  std::array<NodeSet*, 2> nodes)
      : table_(table),
        nodes_(nodes),
        ends_(FindTypedEnds(table, spec, nodes)),
        weight_(FindWeights(table, spec)),
        unknown_(reading.options, "edge"),
        list_(reading.workspace.folder) {
    if (!spec.graph_column.empty())
      graph_ = table.Find(ColumnQuery::For("--graph-column", spec.graph_column, {}));
    if (weight_)
      decimal_comma_ = SurveyColumns(table, {*weight_}, false, reading.options).decimal_comma;
    for (NodeSet* set : nodes) {
      if (!set->fixed() && set->count() == 0) set->StartList("");
    }
  }

  EdgeList Read() {
    Report();
    table_.Scan([this](const TableBlock& block) {
      return [this, &block, found = LookUp(block), weights = Weigh(block)]() mutable {
        Add(block, found, weights);
      };
    });
    unknown_.Finish();
    return list_;
  }

 private:
  void Report() const {
    std::string report =
        Format("edges from {} to {}", table_.Describe(ends_[0]), table_.Describe(ends_[1]));
    if (weight_)
      report += Format("\n  weights from {}{}", table_.Describe(*weight_),
                       decimal_comma_ ? ", with decimal commas" : "");
    std::vector<std::string> unused;
    for (size_t column = 0; column < table_.columns().size(); ++column) {
      if (column != ends_[0] && column != ends_[1] && column != weight_ && column != graph_)
        unused.push_back(table_.Describe(column));
    }
    if (!unused.empty()) report += Format("\n  not used: {:.600}", Join(unused, ", "));
    LogInfo("{} ({}):\n  {}", table_.name(), table_.form(), report);
  }

  std::string_view IdAt(const TableBlock& block, int64_t row, int end, std::string& scratch) const {
    const std::string_view id = block.Cell(row, ends_[end], scratch);
    if (!graph_) return id;
    std::string graph;
    return scratch = Format("{}/{}", block.Cell(row, *graph_, graph), id);
  }

  // The nodes that are known so far, by end and row.
  std::array<std::vector<Vertex>, 2> LookUp(const TableBlock& block) const {
    std::array<std::vector<Vertex>, 2> found;
    std::string scratch;
    for (const int end : {0, 1}) {
      const NodeSet& nodes = *nodes_[end];
      std::vector<IdIndex::Key> keys;
      for (int64_t row = 0; row < block.rows(); ++row) {
        const std::string_view id = IdAt(block, row, end, scratch);
        nodes.has_ids() ? keys.push_back(IdIndex::KeyOf(id)) : found[end].push_back(nodes.Find(id));
      }
      for (size_t row = 0; row < keys.size(); ++row) {
        nodes.index().Prefetch(keys[std::min(row + 16, keys.size() - 1)]);
        found[end].push_back(nodes.index().Find(keys[row]));
      }
    }
    return found;
  }

  std::vector<float> Weigh(const TableBlock& block) const {
    std::vector<float> weights;
    std::string scratch;
    for (int64_t row = 0; weight_ && row < block.rows(); ++row) {
      const std::string_view cell = block.Cell(row, *weight_, scratch);
      weights.push_back(static_cast<float>(ParseCell(cell, decimal_comma_).value_or(NAN)));
      if (std::isfinite(weights.back())) continue;
      throw InputError(
          "{}: the weight is \"{:.60}\"; expected a finite number such as 1{}5, so correct it, or "
          "pass --decimal or --weight-column none",
          block.Where(row), cell, decimal_comma_ ? ',' : '.');
    }
    return weights;
  }

  void Add(const TableBlock& block, std::array<std::vector<Vertex>, 2>& found,
           std::vector<float>& weights) {
    std::vector<Edge> edges;
    std::string scratch;
    for (int64_t row = 0; row < block.rows(); ++row) {
      for (const int end : {0, 1}) {
        if (found[end][row] != kNoVertex) continue;
        const std::string_view id = IdAt(block, row, end, scratch);
        found[end][row] = unknown_.Find(*nodes_[end], id, [&] { return block.Where(row); });
        if (!DoubtAbout(id).empty() && !std::exchange(warned_, true)) {
          LogWarning("{}: the id \"{:.60}\" {}", block.Where(row), id, DoubtAbout(id));
        }
      }
      if (found[0][row] == kNoVertex || found[1][row] == kNoVertex) {
        unknown_.Skip();
        continue;
      }
      if (weight_) weights[edges.size()] = weights[row];
      edges.push_back({found[0][row], found[1][row]});
    }
    list_.Append(edges, std::span(weights).first(weight_ ? edges.size() : 0));
  }

  Table& table_;
  std::array<NodeSet*, 2> nodes_;
  std::array<size_t, 2> ends_;
  std::optional<size_t> weight_;
  std::optional<size_t> graph_;
  bool decimal_comma_ = false;
  bool warned_ = false;
  UnknownNodes unknown_;
  EdgeList list_;
};

}  // namespace

EdgeList ReadEdgeTable(const EdgeSpec& spec, Reading& reading, NodeSet& sources, NodeSet& targets) {
  const std::unique_ptr<Table> table =
      OpenTable(spec.file, EndQueries(spec), spec.format, reading.workspace);
  return EdgeTableReader(*table, spec, reading, {&sources, &targets}).Read();
}

std::array<std::string, 2> IdSpacesOf(const EdgeSpec& spec, const Workspace& workspace) {
  const std::unique_ptr<Table> table =
      OpenTable(spec.file, EndQueries(spec), spec.format, workspace);
  const auto [source, target] = FindEnds(*table, spec);
  return {table->columns()[source].id_space, table->columns()[target].id_space};
}

}  // namespace mqgnn
