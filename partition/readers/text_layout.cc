#include "partition/readers/text_layout.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"
#include "partition/readers/cells.h"

namespace mqgnn {
namespace {

// A comma comes late, as it may be a decimal mark between the others.
constexpr std::string_view kDelimiters = "\t;|, ";
constexpr size_t kRowsSampled = 200;
constexpr size_t kCellsSampled = 4 * kMostColumns;

struct SampledRow {
  std::vector<std::string> fields;
  int64_t line = 0;
};

using Sample = std::vector<SampledRow>;

// Stops at a row that makes no sense in this dialect, or that the sample cuts off.
Sample SampleRows(std::string_view text, CsvDialect dialect) {
  Sample rows;
  CsvReader reader(text, "", dialect);
  try {
    for (size_t cells = 0; rows.size() < kRowsSampled && cells < kCellsSampled && reader.Next();) {
      rows.push_back({{reader.fields().begin(), reader.fields().end()}, reader.line()});
      cells += reader.fields().size();
    }
  } catch (const InputError&) {
    return rows;
  }
  return rows;
}

bool HasAll(const SampledRow& row, const std::vector<ColumnQuery>& wanted) {
  return std::ranges::all_of(wanted, [&](const ColumnQuery& query) {
    for (size_t i = 0; i < row.fields.size(); ++i) {
      if (ColumnOf(row.fields[i], i).Matches(query)) return true;
    }
    return false;
  });
}

std::optional<TextLayout> FindNamedHeader(std::string_view text, std::vector<ColumnQuery> wanted) {
  std::erase_if(wanted,
                [](const ColumnQuery& query) { return ParseInteger(query.names[0]).has_value(); });
  if (wanted.empty()) return std::nullopt;
  for (const char delimiter : kDelimiters) {
    const Sample rows = SampleRows(text, {delimiter});
    for (size_t i = 0; i < std::min<size_t>(rows.size(), kMostTitleRows + 1); ++i) {
      const std::vector<std::string>& fields = rows[i].fields;
      // A sentence or a comment may hold the names too.
      const bool is_prose =
          delimiter == ' ' && (fields[0].find_first_of("#%") == 0 ||
                               (i + 1 < rows.size() && rows[i + 1].fields.size() != fields.size()));
      if (!is_prose && HasAll(rows[i], wanted))
        return TextLayout{{delimiter}, fields, fields.size(), rows[i].line};
    }
  }
  return std::nullopt;
}

// The first under which all rows are equally long, or else the first that splits the first row.
CsvDialect FindDialect(std::string_view text) {
  const std::string_view start = Trim(text);
  const char comment = start.find_first_of("#%") == 0 ? start[0] : '\0';
  std::optional<char> splitting;
  for (const char delimiter : kDelimiters) {
    const Sample rows = SampleRows(text, {delimiter, comment});
    if (rows.empty() || rows[0].fields.size() < 2) continue;
    const auto fits = [&](const SampledRow& row) {
      return row.fields.size() == rows[0].fields.size();
    };
    if (std::ranges::all_of(rows, fits)) return {delimiter, comment};
    if (!splitting) splitting = delimiter;
  }
  return {splitting.value_or(','), comment};
}

bool IsNumeric(const std::string& cell) { return ParseCell(cell, false) || ParseCell(cell, true); }

// Nothing if the rows do not tell.
std::optional<bool> StartsWithHeader(const Sample& rows) {
  const std::vector<std::string>& first = rows[0].fields;
  const std::span others = std::span(rows).subspan(1);
  for (size_t column = 0; column < first.size(); ++column) {
    const TableColumn heading = TableColumn::FromHeading(first[column]);
    if (heading.name != heading.heading || !heading.role.empty()) return true;
    const auto numeric = [column](const SampledRow& row) {
      return column < row.fields.size() && IsNumeric(row.fields[column]);
    };
    if (!others.empty() && !numeric(rows[0]) && !IsMissing(first[column]) &&
        std::ranges::all_of(others, numeric)) {
      return true;
    }
  }
  if (std::ranges::any_of(first, IsNumeric)) return false;
  for (const SampledRow& row : others) {
    if (row.fields == first) continue;  // Perhaps a header that is repeated.
    if (std::ranges::find_first_of(row.fields, std::span(first).first(std::min<size_t>(
                                                   2, first.size()))) != row.fields.end())
      return false;
  }
  return std::nullopt;
}

}  // namespace

TableColumn ColumnOf(std::string_view field, size_t place) {
  if (place == 0 && field.size() > 1 && field[0] == '#')
    field = Trim(field.substr(1));  // As numpy.savetxt writes.
  return TableColumn::FromHeading(field);
}

TextLayout FindLayout(std::string_view sample, const std::string& name,
                      const std::vector<ColumnQuery>& wanted, const TableOptions& options) {
  if (options.header != false) {
    if (std::optional<TextLayout> layout = FindNamedHeader(sample, wanted)) return *layout;
  }
  const CsvDialect dialect = FindDialect(sample);
  const Sample rows = SampleRows(sample, dialect);
  if (rows.empty()) {
    CsvReader(sample, name, dialect).Next();  // It throws whatever stopped the sample.
    if (options.header == false)
      return {.dialect = dialect, .columns = std::max<size_t>(wanted.size(), 1)};
    throw InputError("{} is empty", name);
  }
  const auto& [first, line] = rows[0];
  const std::optional<bool> header = options.header ? options.header : StartsWithHeader(rows);
  if (!header && !wanted.empty()) {
    std::vector<std::string> names(wanted.size());
    std::ranges::transform(wanted, names.begin(), &ColumnQuery::option);
    throw InputError(
        "{}:{}: \"{:.200}\" could be a header or data; pass --header yes or --header no, or name "
        "the columns with {}",
        name, line, Join(first, ","), Join(names, " and "));
  }
  return {dialect, header == true ? first : std::vector<std::string>(), first.size(), line};
}

}  // namespace mqgnn
