#include "partition/readers/node_table.h"

#include <algorithm>
#include <set>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/graph/slot_text.h"
#include "partition/readers/categories.h"
#include "partition/readers/cells.h"
#include "partition/readers/input_files.h"
#include "partition/readers/number_columns.h"

namespace mqgnn {
namespace {

struct NodeColumns {
  size_t id = 0;
  std::optional<size_t> label;
  std::optional<size_t> split;
  std::array<std::optional<size_t>, 3> masks;
  std::map<std::string_view, size_t> texts;
  std::vector<size_t> categorical;
  std::vector<size_t> slots;
  TableSurvey numbers;
  std::vector<std::string> report;
};

class ColumnFinder {
 public:
  ColumnFinder(Table& table, const NodeSpec& spec) : table_(table), spec_(spec) {}

  NodeColumns Find(const ReadOptions& options) {
    for (const std::string& name : SplitText(spec_.ignored_columns, ','))
      Take("ignored", "--ignore-columns", name, {});
    const std::optional<size_t> id = table_.Find(IdQuery(spec_.id_column));
    if (!id && table_.has_header()) {
      throw InputError("{} has no column called id; its columns are {}; pass --id-column",
                       table_.name(), table_.Headings());
    }
    taken_.insert(found_.id = id.value_or(0));
    found_.report.push_back("ids from " + table_.Describe(found_.id));
    FindNamed();
    Survey(options);
    return std::move(found_);
  }

 private:
  // A column may be named for several uses, but is not found by itself for a second.
  std::optional<size_t> Take(std::string_view use, std::string option, const std::string& given,
                             std::vector<std::string> usual) {
    if (given.empty() && usual.empty()) return std::nullopt;
    const std::optional<size_t> column =
        table_.Find(ColumnQuery::For(std::move(option), given, std::move(usual)));
    if (!column || (!taken_.insert(*column).second && given.empty())) return std::nullopt;
    found_.report.push_back(Format("{} {}", use, table_.Describe(*column)));
    return column;
  }

  void FindNamed() {
    const auto text = [&](std::string_view name, const std::string& given) {
      const auto column = Take(Format("{} from", name), Format("--{}-column", name), given, {});
      if (column) found_.texts[name] = *column;
    };
    text(kTextColumn, spec_.text_column);
    text(kPathColumn, spec_.path_column);
    text(kGraphColumn, spec_.graph_column);
    for (const std::string& name : SplitText(spec_.categorical_columns, ',')) {
      found_.categorical.push_back(
          Take("categories from", "--categorical-columns", name, {}).value());
    }
    for (const std::string& name : SplitText(spec_.slot_columns, ','))
      found_.slots.push_back(Take("slots from", "--slot-columns", name, {}).value());
    if (spec_.labels.empty()) {
      found_.label = Take("labels from", "--label-column", spec_.label_column, {"label"});
      // Beside Neo4j's nodeId, "labels" are the node's types.
      if (!found_.label && table_.columns()[found_.id].name != "nodeId")
        found_.label = Take("labels from", "--label-column", "", {"labels"});
    } else {
      Take("--labels replaces", "--ignore-columns", "", {"label"});  // As a feature, it would leak.
    }
    found_.split = Take("split from", "--split-column", spec_.split_column, {"split"});
    for (const Split split : kSplits) {
      const std::string name(kSplitNames[Index(split)]);
      found_.masks[Index(split)] =
          Take(name + " mask from", "--ignore-columns", "",
               {name + "_mask", name == "valid" ? "val_mask" : name + "_mask"});
    }
  }

  void Survey(const ReadOptions& options) {
    std::vector<size_t> candidates;
    for (size_t column = 0; column < table_.columns().size(); ++column) {
      const TableColumn& about = table_.columns()[column];
      // A column without a name is a row number, as pandas writes.
      const bool named = !about.name.empty() && !about.name.starts_with("Unnamed: ");
      const bool is_free =
          !taken_.contains(column) && named && about.kind != TableColumn::Kind::kText;
      if (is_free || column == found_.label) candidates.push_back(column);
    }
    found_.numbers = SurveyColumns(table_, candidates, spec_.bare_lists, options);
    std::vector<ColumnSurvey>& surveys = found_.numbers.columns;
    if (!table_.has_header() && !found_.label && spec_.labels.empty() && !surveys.empty() &&
        surveys.back().words > 0 && surveys.back().column + 1 == table_.columns().size()) {
      found_.label = Take("labels from", "", std::to_string(table_.columns().size()),
                          {});  // As LINQS has them.
    }
    std::erase_if(surveys, [&](const ColumnSurvey& survey) {
      return !spec_.features.empty() || survey.column == found_.label || !survey.mostly_numeric();
    });
    for (const ColumnSurvey& survey : surveys) taken_.insert(survey.column);
    std::vector<std::string> unused;
    for (size_t column = 0; column < table_.columns().size(); ++column) {
      if (!taken_.contains(column)) unused.push_back(table_.Describe(column));
    }
    if (!unused.empty()) found_.report.push_back(Format("not used: {:.600}", Join(unused, ", ")));
    if (!found_.label && spec_.labels.empty())
      found_.report.emplace_back("no labels; --label-column names a column");
  }

  Table& table_;
  const NodeSpec& spec_;
  std::set<size_t> taken_;
  NodeColumns found_;
};

// In exports of graph databases, a node has only some of the properties.
bool IsPropertyGraph(const Table& table, size_t id) { return !table.columns()[id].role.empty(); }

class NodeTableReader {
 public:
  NodeTableReader(Table& table, const NodeSpec& spec, Reading& reading, NodeSet& nodes)
      : table_(table),
        spec_(spec),
        nodes_(nodes),
        columns_(ColumnFinder(table, spec).Find(reading.options)),
        numbers_(table, columns_.numbers,
                 reading.options.gaps_allowed || IsPropertyGraph(table, columns_.id)),
        features_(std::make_shared<Spool>(reading.workspace.folder)),
        lines_(reading.workspace.folder) {
    const Path& folder = reading.workspace.folder;
    nodes.StartList(table.name());
    for (const auto& [name, column] : columns_.texts)
      nodes.texts[name] = std::make_shared<TextSpool>(folder);
    if (!columns_.slots.empty()) nodes.texts[kSlotColumn] = std::make_shared<TextSpool>(folder);
    for (const size_t column : columns_.categorical)
      categories_.emplace_back(table.name(), table.columns()[column].name, folder);
    if (columns_.label)
      nodes.labels = {table.name(), std::make_shared<TextSpool>(folder), spec.label_kind,
                      spec.label_column.empty()};
    nodes.has_split = columns_.split || columns_.masks != decltype(columns_.masks){};
  }

  void Read() {
    if (numbers_.width() > 0)
      columns_.report.insert(columns_.report.begin() + 1, "features from " + numbers_.Describe());
    LogInfo("{} ({}):\n  {}", table_.name(), table_.form(), Join(columns_.report, "\n  "));
    table_.Scan([this](const TableBlock& block) {
      std::vector<float> values;
      std::string scratch;
      for (int64_t row = 0; row < block.rows() && numbers_.width() > 0; ++row) {
        numbers_.Parse(block, row, block.Cell(row, columns_.id, scratch), values);
      }
      return [this, &block, values = std::move(values)] {
        features_->Append(values);
        for (int64_t row = 0; row < block.rows(); ++row) AddRow(block, row);
      };
    });
    if (repeats_ > 0) {
      throw InputError("{} ({}); keep one row for each node", first_repeat_,
                       FormatCount(repeats_, "repeated row"));
    }
    WarnOfTotals();
    if (numbers_.width() > 0)
      nodes_.features.push_back(numbers_.BlockOn(features_, nodes_.count()));
    for (const Categories& column : categories_) nodes_.features.push_back(column.Block());
  }

 private:
  void AddRow(const TableBlock& block, int64_t row) {
    std::string id(block.Text(row, columns_.id, scratch_));
    if (id.empty()) throw InputError("{}: the id is empty", block.Where(row));
    if (spec_.ids_within_graphs)
      id = Format("{}/{}", block.Text(row, columns_.texts.at(kGraphColumn), scratch_), id);
    if (const Vertex earlier = nodes_.Find(id); earlier != kNoVertex) {
      if (repeats_++ == 0)
        first_repeat_ =
            Format("{}: node \"{:.100}\" is already on {}", block.Where(row), id, PlaceOf(earlier));
      return;
    }
    const Vertex node = nodes_.Add(id);
    if (files_.empty() || files_.rbegin()->second != block.file()) files_[node] = block.file();
    lines_.Append(std::array{block.line(row)});
    for (const auto& [name, column] : columns_.texts)
      nodes_.texts[name]->Append(block.Text(row, column, scratch_));
    for (size_t i = 0; i < categories_.size(); ++i)
      categories_[i].Add(block.Text(row, columns_.categorical[i], scratch_));
    if (!columns_.slots.empty()) AddSlots(block, row);
    if (columns_.label) AddLabel(block.Text(row, *columns_.label, scratch_));
    if (columns_.split) AddSplit(block, row, node);
    for (const Split split : kSplits) {
      if (!columns_.masks[Index(split)]) continue;
      const std::string_view cell = block.Cell(row, *columns_.masks[Index(split)], scratch_);
      const double value = IsMissing(cell) ? 0 : ParseCell(cell, false).value_or(-1);
      if (value != 0 && value != 1)
        throw InputError("{}: a mask is \"{:.60}\"; expected true or false", block.Where(row),
                         cell);
      if (value == 1) nodes_.SetSplit(node, split);
    }
  }

  void AddSlots(const TableBlock& block, int64_t row) {
    std::string text;
    for (const size_t column : columns_.slots) {
      std::string cell(block.Text(row, column, scratch_));
      std::ranges::replace(cell, '|', ';');
      for (const std::string& value : SplitText(cell, ';'))
        AppendSlotValue(table_.columns()[column].name, value, text);
    }
    nodes_.texts[kSlotColumn]->Append(text);
  }

  void WarnOfTotals() {
    if (nodes_.count() == 0) return;
    const std::string last = nodes_.IdOf(nodes_.count() - 1);
    const std::string word = ToLower(last);
    if (word != "total" && word != "totals" && word != "grand total" && word != "sum") return;
    LogWarning("{}: the last row is read as the node \"{}\"; delete it if it sums the others",
               table_.name(), last);
  }

  void AddLabel(std::string_view cell) {
    std::string label(cell);
    if (columns_.numbers.decimal_comma && ParseCell(cell, true))
      std::ranges::replace(label, ',', '.');
    nodes_.labels.texts->Append(label);
  }

  void AddSplit(const TableBlock& block, int64_t row, Vertex node) {
    const std::string word = ToLower(block.Cell(row, *columns_.split, scratch_));
    if (word == "train" || word == "training") return nodes_.SetSplit(node, Split::kTrain);
    if (word == "valid" || word == "val" || word == "validation")
      return nodes_.SetSplit(node, Split::kValid);
    if (word == "test") return nodes_.SetSplit(node, Split::kTest);
    if (IsMissing(word)) return;
    throw InputError("{}: the split is \"{:.60}\"; expected train, valid, test or nothing",
                     block.Where(row), word);
  }

  std::string PlaceOf(Vertex node) {
    std::array<int64_t, 1> line{};
    lines_.Read<int64_t>(node, line);
    return Format("line {}{}", line[0],
                  files_.size() > 1 ? " of " + std::prev(files_.upper_bound(node))->second : "");
  }

  Table& table_;
  const NodeSpec& spec_;
  NodeSet& nodes_;
  NodeColumns columns_;
  NumberColumns numbers_;
  std::shared_ptr<Spool> features_;
  std::vector<Categories> categories_;
  Spool lines_;
  std::map<Vertex, std::string> files_;  // By their first node.
  std::string scratch_;
  std::string first_repeat_;
  int64_t repeats_ = 0;
};

}  // namespace

ColumnQuery IdQuery(const std::string& given) {
  return ColumnQuery::For("--id-column", given, {"id", "node_id"});
}

bool HasIdColumn(const std::string& source, const std::string& given, const Workspace& workspace) {
  if (!IsTable(KindOfSource(source))) return false;
  ColumnQuery query = IdQuery(given);
  query.chosen = false;  // So that its absence is no error.
  return OpenTable(source, {query}, {.header = true}, workspace)->Find(query).has_value();
}

void ReadNodeTable(const NodeSpec& spec, Reading& reading, NodeSet& nodes) {
  const std::unique_ptr<Table> table =
      OpenTable(spec.table, {IdQuery(spec.id_column)}, spec.format, reading.workspace);
  NodeTableReader(*table, spec, reading, nodes).Read();
}

}  // namespace mqgnn
