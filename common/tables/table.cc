#include "common/tables/table.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/tables/input_files.h"
#include "common/tables/keyed_table.h"
#include "common/tables/text_table.h"

namespace mqgnn {
namespace {

// So that Source Node, source_node and sourceNode are one name.
std::string Folded(std::string_view name) {
  std::string folded = ToLower(name);
  std::erase_if(folded, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return folded;
}

std::string RoleOf(std::string_view mark) {
  if (mark == "id" || mark == "~id") return "id";
  if (mark == "start_id" || mark == "~from") return "source";
  return mark == "end_id" || mark == "~to" ? "target" : "";
}

std::optional<TableColumn::Kind> KindOf(std::string type) {
  using Kind = TableColumn::Kind;
  static const std::set<std::string> numbers = {"bool", "boolean", "byte",  "short",
                                                "int",  "long",    "float", "double"};
  static const std::set<std::string> texts = {
      "string",   "char",  "date",  "time",      "datetime", "localtime", "localdatetime",
      "duration", "point", "token", "token_seq", "label",    "type",      "ignore"};
  if (type == "float_seq") return Kind::kList;
  const bool list = type.ends_with("[]");
  if (list) type.resize(type.size() - 2);
  if (numbers.contains(type)) return list ? Kind::kList : Kind::kAny;
  return texts.contains(type) ? std::optional(Kind::kText) : std::nullopt;
}

}  // namespace

TableColumn TableColumn::FromHeading(std::string_view heading) {
  TableColumn column{.heading = std::string(heading), .name = std::string(heading)};
  if (heading.starts_with('~')) {
    column.role = RoleOf(ToLower(heading));
    column.kind = Kind::kText;
  }
  const size_t colon = heading.substr(0, heading.find('{')).rfind(':');
  if (colon == std::string_view::npos) return column;
  const std::string_view mark = heading.substr(colon + 1);
  const std::string type = ToLower(mark.substr(0, mark.find_first_of("({")));
  column.role = RoleOf(type);
  const std::optional<Kind> kind = column.role.empty() ? KindOf(type) : Kind::kText;
  if (!kind) return column;
  column.kind = *kind;
  if (colon > 0) column.name = heading.substr(0, colon);
  if (!column.role.empty() && mark.substr(type.size()).starts_with('(')) {
    column.id_space = mark.substr(type.size() + 1, mark.find(')') - type.size() - 1);
  }
  if (type == "token" && column.name.ends_with("_id")) {
    column.id_space = column.name.substr(0, column.name.size() - 3);
  }
  return column;
}

bool TableColumn::IsCalled(std::string_view other) const {
  return Folded(name) == Folded(other) || Folded(heading) == Folded(other);
}

bool TableColumn::Matches(const ColumnQuery& query) const {
  if (!query.given.empty() && (query.required || IsCalled(query.given)))
    return IsCalled(query.given);
  return std::ranges::any_of(
      query.usual, [this](const std::string& usual) { return IsCalled(usual) || role == usual; });
}

std::string TableBlock::Where(int64_t row) const { return Format("{}:{}", file(), line(row)); }

std::optional<size_t> Table::Find(const ColumnQuery& query) const {
  const int64_t place = ParseInteger(query.given).value_or(0);
  // The name as written outranks its other spellings, and a role in the heading a usual name.
  const auto rank = [&](size_t at) {
    const TableColumn& column = columns_[at];
    if (!query.given.empty() && column.IsCalled(query.given))
      return column.heading == query.given ? 5 : 4;
    if (std::cmp_equal(at + 1, place)) return 3;
    if (!column.Matches(query)) return 0;
    return column.role == query.usual[0] ? 2 : 1;
  };
  int best = 0;
  for (size_t column = 0; column < columns_.size(); ++column) best = std::max(best, rank(column));
  std::optional<size_t> found;
  for (size_t column = 0; best > 0 && column < columns_.size(); ++column) {
    if (rank(column) != best) continue;
    if (found) {
      throw InputError(R"({}: both "{}" and "{}" could be meant; rename one, or pass {})", name_,
                       columns_[*found].heading, columns_[column].heading, query.option);
    }
    found = column;
  }
  if (found || query.given.empty() || !query.required) return found;
  throw InputError("{} has no column \"{}\", which {} names; its columns are {}", name_,
                   query.given, query.option, Headings());
}

std::string Table::Headings() const {
  std::vector<std::string_view> headings(columns_.size());
  std::ranges::copy(columns_ | std::views::transform(&TableColumn::heading), headings.begin());
  return Format("{:.400}", Join(headings, ", "));
}

std::string Table::Describe(size_t column) const {
  const std::string& heading = columns_[column].heading;
  return has_header_ && !heading.empty() ? Format("\"{}\"", heading)
                                         : Format("column {}", column + 1);
}

std::unique_ptr<Table> OpenTable(const std::string& source, const std::vector<ColumnQuery>& wanted,
                                 const TableOptions& options, const Workspace& workspace) {
  const std::vector<Path> files = FilesOf(source);
  const auto is_binary = [&](const Path& file) {
    const FileKind kind = KindOfFile(file, workspace);
    if (kind == FileKind::kText || kind == FileKind::kMetis) return false;
    if (kind == FileKind::kParquet || kind == FileKind::kArrow) return true;
    throw InputError("{} is not a table of delimited text, Parquet or Arrow", file.string());
  };
  const bool binary = is_binary(files[0]);
  for (const Path& file : files | std::views::drop(1)) {
    if (is_binary(file) != binary) {
      throw InputError("{} and {} are shards of different formats", files[0].string(),
                       file.string());
    }
  }
  if (binary && workspace.open_arrow == nullptr) throw Error("this program reads no Parquet");
  return WithFolderKeys(binary ? workspace.open_arrow(source, files, workspace)
                               : OpenTextTable(source, files, wanted, options, workspace),
                        files);
}

}  // namespace mqgnn
