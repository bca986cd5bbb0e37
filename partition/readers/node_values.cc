#include "partition/readers/node_values.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/cells.h"
#include "common/tables/input_files.h"
#include "partition/readers/array_names.h"
#include "partition/readers/input_array.h"

namespace mqgnn {
namespace {

constexpr size_t kLinesSampled = 1000;

bool IsWhole(double value) { return std::abs(value) < 0x1p53 && value == std::floor(value); }

std::string TextOf(double value) {
  return IsWhole(value) ? std::to_string(static_cast<int64_t>(value)) : Format("{}", value);
}

// Empty unless the source is text.
std::vector<std::string> FirstLines(const std::string& source, const Workspace& workspace) {
  const FileKind kind = KindOfSource(source, workspace);
  std::vector<std::string> first;
  if (kind != FileKind::kText && kind != FileKind::kMetis) return first;
  int64_t bytes = 0;
  for (LineReader lines(FilesOf(source)[0], workspace.stream);
       first.size() < kLinesSampled && bytes < kBlockBytes && lines.Next();)
    bytes += std::ssize(first.emplace_back(Trim(lines.text())));
  first.resize(std::max<size_t>(first.size(), 1));
  return first;
}

bool HasSeveralNumbers(std::string_view line) {
  std::vector<float> numbers;
  return line.find_first_of(";|[") == std::string_view::npos && ParseList(line, numbers) &&
         numbers.size() > 1;
}

// Lines of several labels share their first ones, and rows that start with ids do not.
void RefuseIdsInLines(const std::string& source, std::vector<std::string> lines) {
  std::erase(lines, "");
  for (const char delimiter : std::string_view(",;\t| ")) {
    std::set<std::string> starts;
    for (const std::string& line : lines) {
      if (const size_t end = line.find(delimiter); end != std::string::npos && !IsBracketed(line))
        starts.insert(line.substr(0, end));
    }
    if (lines.size() < 3 || starts.size() < lines.size()) continue;
    throw InputError(
        "{} has rows such as \"{:.60}\", and no column called id; pass --id-column and "
        "--label-column, or --label-kind if each whole line is a node's label",
        source, lines[0]);
  }
}

// A row of a matrix as text. With `places`, it keeps its gaps.
std::string ClassesOf(const InputArray& array, int64_t node, std::span<const double> row,
                      bool places) {
  std::vector<size_t> classes;
  for (size_t column = 0; column < row.size(); ++column) {
    if (row[column] == 1) classes.push_back(column);
    if (row[column] == 0 || row[column] == 1 || std::isnan(row[column])) continue;
    throw InputError(
        "{}: row {} has {} in column {}; labels in several columns must be 0 or 1, and a table of "
        "ids and labels needs the header id,label, or --id-column and --label-column",
        array.name(), node, row[column], column);
  }
  if (std::ranges::all_of(row, [](double value) { return std::isnan(value); })) return "";
  if (places) return Format("[{}]", Join(row, ","));
  return classes.size() == 1 ? Join(classes, "") : Format("[{}]", Join(classes, ","));
}

LabelTexts ReadLabelArray(const InputArray& array, const NodeSpec& spec,
                          const Workspace& workspace) {
  RequireWidth(array.columns(), array.name());
  LabelTexts labels{array.name(), std::make_shared<TextSpool>(workspace.folder), spec.label_kind};
  bool fractions = false;
  bool signs = true;  // Whether the classes are -1 and 1.
  bool gaps = false;
  array.ForEachRow([&](int64_t, std::span<const double> row) {
    const auto missing = std::ranges::count_if(row, [](double value) { return std::isnan(value); });
    gaps |= missing > 0 && missing < std::ssize(row);
    fractions |= missing == 0 && !IsWhole(row[0]);
    signs &= missing > 0 || std::abs(row[0]) == 1;
  });
  // Other negative numbers than one mark would be lost as classes, so they are judged as in text.
  std::set<double> negatives;
  array.ForEachRow([&](int64_t, std::span<const double> row) {
    if (row[0] < 0 && negatives.size() < 2) negatives.insert(row[0]);
  });
  const bool marks = !signs && negatives.size() < 2 &&
                     (spec.label_kind == "class" || (spec.label_kind == "auto" && !fractions));
  LogInfo("{}: labels, with {}", array.name(),
          array.columns() > 1 ? "a column for each class"
          : marks             ? "a negative number or NaN for none"
                              : "NaN for none");
  array.ForEachRow([&](int64_t node, std::span<const double> row) {
    if (row.size() > 1) return labels.texts->Append(ClassesOf(array, node, row, gaps));
    labels.texts->Append(std::isnan(row[0]) || (row[0] < 0 && marks) ? "" : TextOf(row[0]));
  });
  return labels;
}

}  // namespace

bool MayStartWithHeading(const std::string& source, const Workspace& workspace) {
  const std::vector<std::string> lines = FirstLines(source, workspace);
  if (lines.size() < 2) return false;
  const std::vector<std::string_view> cells = SplitList(lines[0], ",;\t| ");
  bool counts = !cells.empty();
  for (size_t i = 0; i < cells.size(); ++i) counts &= cells[i] == std::to_string(i);
  return counts || (cells.size() == 1 && !ParseNumber(cells[0]) && !IsMissing(cells[0]) &&
                    std::ranges::count(lines, lines[0]) == 1);
}

bool StartsWithLabelHeading(const NodeSpec& spec, const Workspace& workspace) {
  const std::vector<std::string> lines = FirstLines(spec.labels, workspace);
  const ColumnQuery query{
      "", ParseInteger(spec.label_column) ? "" : spec.label_column, {"label", "labels"}, false};
  return !lines.empty() && TableColumn::FromHeading(lines[0]).Matches(query);
}

std::shared_ptr<TextSpool> ReadLines(const std::string& source, bool heading,
                                     const Workspace& workspace) {
  auto texts = std::make_shared<TextSpool>(workspace.folder);
  for (const Path& file : FilesOf(source)) {
    for (LineReader lines(file, workspace.stream); lines.Next();) {
      if (lines.line() > 1 || !heading) texts->Append(lines.text());
    }
  }
  return texts;
}

std::shared_ptr<TextSpool> ReadValues(const std::string& source, bool heading,
                                      std::span<const std::string_view> usual,
                                      const Workspace& workspace) {
  if (!FirstLines(source, workspace).empty()) return ReadLines(source, heading, workspace);
  const InputArray array(OpenArrays(source, usual, workspace));
  array.RequireVector();
  auto texts = std::make_shared<TextSpool>(workspace.folder);
  array.ForEachRow([&](int64_t, std::span<const double> row) { texts->Append(TextOf(row[0])); });
  return texts;
}

LabelTexts ReadLabels(const NodeSpec& spec, bool heading, const Workspace& workspace) {
  const std::string& source = spec.labels;
  const std::vector<std::string> lines = FirstLines(source, workspace);
  if (lines.empty() || HasSeveralNumbers(lines[std::min<size_t>(1, lines.size() - 1)])) {
    const TableOptions format{heading ? std::optional(true) : std::nullopt};
    return ReadLabelArray(InputArray(OpenArrays(source, kLabelNames, workspace, format)), spec,
                          workspace);
  }
  if (spec.label_kind == "auto") RefuseIdsInLines(source, lines);
  LogInfo("{}: labels, with a line for each node in order", source);
  return {source, ReadLines(source, heading, workspace), spec.label_kind};
}

}  // namespace mqgnn
