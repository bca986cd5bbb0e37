#include "partition/readers/node_values.h"

#include <algorithm>
#include <cmath>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "partition/readers/array_names.h"
#include "partition/readers/cells.h"
#include "partition/readers/input_array.h"
#include "partition/readers/input_files.h"

namespace mqgnn {
namespace {

bool IsWhole(double value) { return std::abs(value) < 0x1p53 && value == std::floor(value); }

std::string TextOf(double value) {
  return IsWhole(value) ? std::to_string(static_cast<int64_t>(value)) : Format("{}", value);
}

bool IsLines(const std::string& source) {
  const FileKind kind = KindOfSource(source);
  return kind == FileKind::kText || kind == FileKind::kMetis;
}

bool StartsWithSeveralNumbers(const std::string& source, const Workspace& workspace) {
  LineReader lines(FilesOf(source)[0], workspace.stream);
  std::vector<float> numbers;
  return lines.Next() && lines.text().find_first_of(";|[") == std::string_view::npos &&
         ParseList(lines.text(), numbers) && numbers.size() > 1;
}

std::string ClassesOf(const InputArray& array, int64_t node, std::span<const double> row) {
  std::vector<size_t> classes;
  for (size_t column = 0; column < row.size(); ++column) {
    if (row[column] == 1) classes.push_back(column);
    if (row[column] == 0 || row[column] == 1 || std::isnan(row[column])) continue;
    throw InputError(
        "{}: row {} has {} in column {}; labels in several columns must be 0 or 1, and a table of "
        "ids and labels needs the header id,label",
        array.name(), node, row[column], column);
  }
  if (std::ranges::all_of(row, [](double value) { return std::isnan(value); })) return "";
  return classes.size() == 1 ? Join(classes, "") : Format("[{}]", Join(classes, ","));
}

std::shared_ptr<TextSpool> ReadLinesAfter(std::string_view heading, const std::string& source,
                                          const Workspace& workspace) {
  auto texts = std::make_shared<TextSpool>(workspace.folder);
  for (const Path& file : FilesOf(source)) {
    for (LineReader lines(file, workspace.stream); lines.Next();) {
      if (!IsUtf8(lines.text())) {
        throw InputError(
            "{}: the line is not valid UTF-8; name the file's encoding, as in --encoding "
            "windows-1252",
            lines.Where());
      }
      if (lines.line() > 1 || heading.empty() || ToLower(lines.text()) != heading)
        texts->Append(lines.text());
    }
  }
  return texts;
}

}  // namespace

std::shared_ptr<TextSpool> ReadLines(const std::string& source, const Workspace& workspace) {
  return ReadLinesAfter("", source, workspace);
}

std::shared_ptr<TextSpool> ReadValues(const std::string& source,
                                      std::span<const std::string_view> usual,
                                      const Workspace& workspace) {
  if (IsLines(source)) return ReadLines(source, workspace);
  const InputArray array(OpenArrays(source, usual, workspace));
  array.RequireVector();
  auto texts = std::make_shared<TextSpool>(workspace.folder);
  array.ForEachRow([&](int64_t, std::span<const double> row) { texts->Append(TextOf(row[0])); });
  return texts;
}

LabelTexts ReadLabels(const std::string& source, const std::string& kind,
                      const Workspace& workspace) {
  if (IsLines(source) && !StartsWithSeveralNumbers(source, workspace)) {
    LogInfo("{}: labels, with a line for each node in order", source);
    return {source, ReadLinesAfter("label", source, workspace), kind};
  }
  const InputArray array(OpenArrays(source, kLabelNames, workspace));
  RequireWidth(array.columns(), array.name());
  LabelTexts labels{array.name(), std::make_shared<TextSpool>(workspace.folder), kind};
  if (kind == "auto" && array.columns() == 1 && array.dtype().kind == 'f') {
    array.ForEachRow([&](int64_t, std::span<const double> row) {
      if (!std::isnan(row[0]) && !IsWhole(row[0])) labels.kind = "number";
    });
  }
  const bool numbers = labels.kind == "number";
  LogInfo("{}: labels, with {}", array.name(),
          array.columns() > 1 ? "a column for each class"
          : numbers           ? "NaN for none"
                              : "a negative number or NaN for none");
  array.ForEachRow([&](int64_t node, std::span<const double> row) {
    if (row.size() > 1) return labels.texts->Append(ClassesOf(array, node, row));
    labels.texts->Append(std::isnan(row[0]) || (row[0] < 0 && !numbers) ? "" : TextOf(row[0]));
  });
  return labels;
}

}  // namespace mqgnn
