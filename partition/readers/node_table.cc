#include "partition/readers/node_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <set>

#include "common/base/error.h"
#include "common/base/text.h"
#include "partition/readers/table.h"

namespace mqgnn {
namespace {

// What one pass over a column found.
struct ColumnSurvey {
  size_t column = 0;
  int64_t numbers = 0;
  int64_t near_numbers = 0;  // Such as 1,5 or 20%.
  int64_t words = 0;
};

std::optional<double> ParseFeature(std::string_view cell) {
  if (const auto number = ParseNumber(cell)) return number;
  const std::string word = ToLower(cell);
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return std::nullopt;
}

// Digits with the marks of some locale or spreadsheet format, which only the user can interpret.
bool IsNearNumber(std::string_view cell) {
  std::string rest(cell);
  for (const std::string_view mark : {",", ".", " ", "'", "%", "$", "(", ")", "\u00A0", "\u202F",
                                      "\u2019", "\u2212", "\u20AC", "\u00A3"}) {
    for (size_t at = 0; (at = rest.find(mark)) != std::string::npos;) rest.erase(at, mark.size());
  }
  return ParseNumber(rest).has_value();
}

bool IsMissing(std::string_view cell) {
  const std::string word = ToLower(cell);
  return word.empty() || word == "na" || word == "n/a" || word == "#n/a" || word == "null" ||
         word == "none";
}

// A column is a feature unless most of its values are words. So a stray word or gap among numbers
// is reported as an error, and does not silently cost the column.
std::vector<size_t> ChooseFeatures(Table& table, std::vector<ColumnSurvey> surveys,
                                   InputGraph& graph) {
  while (table.Next()) {
    for (ColumnSurvey& survey : surveys) {
      const std::string_view cell = table.cell(survey.column);
      if (ParseFeature(cell)) {
        ++survey.numbers;
      } else if (!IsMissing(cell)) {
        ++(IsNearNumber(cell) ? survey.near_numbers : survey.words);
      }
    }
  }
  table.Rewind();
  std::vector<size_t> features;
  std::vector<std::string> skipped;
  for (const ColumnSurvey& survey : surveys) {
    const std::string& name = table.header()[survey.column];
    const int64_t numeric = survey.numbers + survey.near_numbers;
    // A column without a name is a row number, as pandas writes.
    if (!name.empty() && numeric > 0 && numeric >= survey.words) {
      features.push_back(survey.column);
      graph.feature_names.push_back(name);
    } else {
      skipped.push_back(name.empty() ? Format("column {} (no name)", survey.column + 1) : name);
    }
  }
  if (!skipped.empty()) graph.notes.push_back("not used as features: " + Join(skipped, ", "));
  return features;
}

float ReadFeature(const Table& table, size_t column, std::string_view id) {
  const std::string_view cell = table.cell(column);
  const auto value = static_cast<float>(ParseFeature(cell).value_or(NAN));
  if (!std::isfinite(value)) {
    throw InputError(
        "{}: node \"{}\" has \"{:.60}\" in column \"{}\"; a feature must be a finite number, "
        "written "
        "like 1234.5, so correct it or list the column in --ignore-columns",
        table.Where(), id, cell, table.header()[column]);
  }
  return value;
}

std::optional<Split> ReadSplit(const Table& table, size_t column) {
  const std::string word = ToLower(table.cell(column));
  if (word == "train" || word == "training") return Split::kTrain;
  if (word == "valid" || word == "val" || word == "validation") return Split::kValid;
  if (word == "test") return Split::kTest;
  if (IsMissing(word) || word == "nan") return std::nullopt;
  throw InputError("{}: the split is \"{:.60}\"; expected train, valid, test or nothing",
                   table.Where(), table.cell(column));
}

// Numbers labels as they come, and at the end in sorted order.
class LabelNames {
 public:
  int32_t Add(const Table& table, size_t column) {
    const std::string_view name = table.Text(column);
    const std::optional<double> number = ParseNumber(name);
    if (name.empty() || (number && std::isnan(*number))) return kNoLabel;
    if (IsMissing(name) && ToLower(name) != "none") {  // "none" is a common class.
      ++missing_[std::string(name)];
      return kNoLabel;
    }
    if (number && std::isfinite(*number)) {
      const std::string& spelling = spellings_.try_emplace(*number, name).first->second;
      if (spelling != name) {
        throw InputError("{}: the label {} was written {} before; write each class one way",
                         table.Where(), name, spelling);
      }
    }
    if (number && *number != std::floor(*number)) {
      throw InputError("{}: the label is {}; labels are classes, so names or whole numbers",
                       table.Where(), name);
    }
    const auto next = Narrow<int32_t>(indices_.size(), "the number of classes");
    return indices_.try_emplace({number.value_or(INFINITY), std::string(name)}, next).first->second;
  }

  void Finish(InputGraph& graph) const {
    for (const auto& [name, count] : missing_) {
      graph.notes.push_back(
          Format("read \"{}\" as no label on {}", name, FormatCount(count, "node")));
    }
    if (spellings_.contains(-1) && spellings_.contains(0)) {
      graph.notes.emplace_back("read the label -1 as a class; leave a cell empty for no label");
    }
    std::vector<int32_t> sorted(indices_.size());
    for (const auto& [key, index] : indices_) {
      sorted[index] = static_cast<int32_t>(graph.label_names.size());
      graph.label_names.push_back(key.second);
    }
    for (int32_t& label : graph.labels) label = label == kNoLabel ? kNoLabel : sorted[label];
  }

 private:
  std::map<std::pair<double, std::string>, int32_t> indices_;  // Numbers by value, then names.
  std::map<double, std::string> spellings_;
  std::map<std::string, int64_t> missing_;
};

struct NodeColumns {
  size_t id = 0;
  std::optional<size_t> label;
  std::optional<size_t> split;
  std::vector<size_t> features;
};

NodeColumns FindColumns(Table& table, const ColumnQuery& id, const NodeTableOptions& options,
                        InputGraph& graph) {
  std::set<std::optional<size_t>> taken;
  for (const std::string& name : options.ignored_columns) {
    taken.insert(table.Find(ColumnQuery::For("--ignore-columns", name, {})));
  }
  const auto find = [&](const ColumnQuery& query) -> std::optional<size_t> {
    const std::optional<size_t> column = table.Find(query);
    if (!column || !taken.insert(column).second) return std::nullopt;
    return column;
  };
  NodeColumns columns{.id = table.Find(id).value()};
  taken.insert(columns.id);
  columns.label = find(ColumnQuery::For("--label-column", options.label_column, {"label"}));
  columns.split = find(ColumnQuery::For("--split-column", options.split_column, {"split"}));
  if (!columns.label) graph.notes.emplace_back("no label column; --label-column names one");
  std::vector<ColumnSurvey> others;
  for (size_t column = 0; column < table.header().size() && options.read_features; ++column) {
    if (taken.contains(column)) continue;
    if (ToLower(table.header()[column]) == "train_mask") {
      throw InputError(
          "{} has the column train_mask, which would become a feature; give the split "
          "as one column of train, valid and test, or list the masks in --ignore-columns",
          table.name());
    }
    others.push_back({.column = column});
  }
  columns.features = ChooseFeatures(table, others, graph);
  return columns;
}

}  // namespace

std::optional<Vertex> IdIndex::Find(std::string_view id) const {
  const auto found = vertices_.find(id);
  if (found == vertices_.end()) return std::nullopt;
  return found->second;
}

Vertex IdIndex::Add(std::string_view id, InputGraph& graph) {
  const Vertex vertex = Narrow<Vertex>(++graph.nodes, "the node count") - 1;
  vertices_.emplace(graph.ids.emplace_back(id), vertex);
  return vertex;
}

void ReadNodeTable(const Path& path, const NodeTableOptions& options, IdIndex& index,
                   InputGraph& graph) {
  const auto id_query = ColumnQuery::For("--id-column", options.id_column, {"id"});
  Table table(path, {id_query});
  const NodeColumns columns = FindColumns(table, id_query, options, graph);
  const auto features = std::make_shared<std::vector<float>>();
  LabelNames labels;
  std::vector<int64_t> lines;
  std::string first_repeat;
  int64_t repeats = 0;
  while (table.Next()) {
    const std::string_view id = table.Text(columns.id);
    if (id.empty()) throw InputError("{}: the id is empty", table.Where());
    if (const std::optional<Vertex> earlier = index.Find(id)) {
      if (repeats++ > 0) continue;
      first_repeat =
          Format("{}: node \"{}\" is already on line {}", table.Where(), id, lines[*earlier]);
      continue;
    }
    const Vertex node = index.Add(id, graph);
    lines.push_back(table.line());
    for (const size_t c : columns.features) features->push_back(ReadFeature(table, c, id));
    if (columns.label) graph.labels.push_back(labels.Add(table, *columns.label));
    if (const auto split = columns.split ? ReadSplit(table, *columns.split) : std::nullopt) {
      graph.splits[Index(*split)].push_back(node);
    }
  }
  if (repeats > 0) {
    throw InputError("{} ({}); keep one row for each node", first_repeat,
                     FormatCount(repeats, "repeated row"));
  }
  labels.Finish(graph);
  graph.has_split = columns.split.has_value();
  graph.feature_width = std::ssize(columns.features);
  graph.read_features = [features](Vertex node, std::span<float> row) {
    std::ranges::copy(std::span(*features).subspan(node * row.size(), row.size()), row.begin());
  };
}

}  // namespace mqgnn
