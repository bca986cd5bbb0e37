#include "partition/readers/edge_columns.h"

#include <algorithm>
#include <numeric>

#include "common/base/error.h"
#include "common/base/log.h"
#include "partition/readers/number_columns.h"

namespace mqgnn {
namespace {

constexpr size_t kMostUnnamedColumns = 4;

ColumnQuery QueryOf(const EdgeSpec& spec, const std::string& option, const std::string& given,
                    std::vector<std::string> usual) {
  return {"--" + option, given, std::move(usual), !spec.inherited.contains(option)};
}

std::optional<size_t> FindWeights(const Table& table, const EdgeSpec& spec) {
  if (spec.weight_column == "none") return std::nullopt;
  if (spec.third_is_weight && spec.weight_column.empty() && table.columns().size() > 2) return 2;
  return table.Find(QueryOf(spec, "weight-column", spec.weight_column, {"weight", "edge_weight"}));
}

// Triples, lists of neighbours and matrices start with two columns too. So those are the ends only
// if they look alike, and no further column does.
void RequireEdgesFirst(Table& table, std::optional<size_t> weight) {
  std::vector<size_t> columns(std::min(table.columns().size(), kMostUnnamedColumns));
  std::iota(columns.begin(), columns.end(), 0);
  const std::vector<ColumnSurvey> found =
      SurveyColumns(table, columns, false, {.decimal = "point"}).columns;
  const bool words = found[0].words > 0;
  const auto may_be_nodes = [&](const ColumnSurvey& column) {
    if (column.column == weight) return false;
    if (words || column.words > 0) return words && column.words > 0;
    return !column.fractions && column.least >= 0 &&
           column.most <= 10 * (std::max(found[0].most, found[1].most) + 1);
  };
  if (table.columns().size() <= kMostUnnamedColumns && words == (found[1].words > 0) &&
      (words || !(found[0].fractions || found[1].fractions)) &&
      std::none_of(found.begin() + 2, found.end(), may_be_nodes)) {
    return;
  }
  throw InputError(
      "{} has {} without names, as edges with more data, triples, adjacency lists and a matrix all "
      "do; for edges, name the ends by their places, as in --source-column 1 --target-column 2",
      table.name(), FormatCount(std::ssize(table.columns()), "column"));
}

std::optional<size_t> FindExistence(Table& table, const EdgeColumns& taken,
                                    const ReadOptions& options) {
  const std::optional<size_t> label =
      table.Find({"--negative-edges", "", {"label", "edge_label", "is_edge"}});
  if (!label || options.negative_edges == "keep" || label == taken.weight ||
      std::ranges::count(taken.ends, *label) > 0) {
    return std::nullopt;
  }
  const ColumnSurvey found = SurveyColumns(table, {*label}, false, {.decimal = "point"}).columns[0];
  const bool marks = found.words == 0 && !found.fractions && found.least >= -1 && found.most <= 1;
  return marks && found.least <= 0 ? label : std::nullopt;
}

void Report(const Table& table, const EdgeColumns& found) {
  std::string report =
      Format("edges from {} to {}", table.Describe(found.ends[0]), table.Describe(found.ends[1]));
  if (found.weight) {
    report += Format("\n  weights from {}{}", table.Describe(*found.weight),
                     found.decimal_comma ? ", with decimal commas" : "");
  }
  const std::vector<size_t> splits = found.split.all();
  std::vector<std::string> unused;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    if (std::ranges::count(splits, column) > 0) {
      report += "\n  split from " + table.Describe(column);
    } else if (std::ranges::count(found.ends, column) == 0 && column != found.weight &&
               column != found.graph && column != found.exists) {
      unused.push_back(table.Describe(column));
    }
  }
  if (!unused.empty()) report += Format("\n  not used: {:.600}", Join(unused, ", "));
  LogInfo("{} ({}):\n  {}", table.name(), table.form(), report);
}

}  // namespace

EndQueries EndQueriesOf(const EdgeSpec& spec) {
  EndQueries queries(spec.source_column, spec.target_column);
  for (ColumnQuery& end : queries.ends)
    end.required = !spec.inherited.contains(end.option.substr(2));
  queries.types = {spec.source_type, spec.target_type};
  return queries;
}

EdgeColumns::EdgeColumns(Table& table, const EdgeSpec& spec, const ReadOptions& options)
    : weight(FindWeights(table, spec)),
      graph(table.Find({"--graph-column", spec.graph_column})),
      split(SplitColumns::Find(table,
                               QueryOf(spec, "edge-split-column", spec.split_column, {"split"}))),
      ends(FindEnds(table, EndQueriesOf(spec), {weight, split.names})) {
  const bool all_placed = table.columns().size() == (weight ? 3 : 2);
  if (!table.has_header() && !all_placed && spec.target_column.empty())
    RequireEdgesFirst(table, weight);
  exists = FindExistence(table, *this, options);
  if (weight) decimal_comma = SurveyColumns(table, {*weight}, false, options).decimal_comma;
  Report(table, *this);
}

std::array<std::string, 2> IdSpacesOf(const EdgeSpec& spec, const Workspace& workspace) {
  const EndQueries queries = EndQueriesOf(spec);
  const std::unique_ptr<Table> table = OpenTable(spec.file, queries.ends, spec.format, workspace);
  const auto [source, target] =
      FindEnds(*table, queries, {FindWeights(*table, spec), table->Find({.usual = {"split"}})});
  return {table->columns()[source].id_space, table->columns()[target].id_space};
}

}  // namespace mqgnn
