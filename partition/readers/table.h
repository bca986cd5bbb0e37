#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/csv.h"

namespace mqgnn {

// A column that a reader looks for, by any of these names in any letter case.
struct ColumnQuery {
  std::vector<std::string> names;
  std::string option;   // The option that names it otherwise.
  bool chosen = false;  // Whether the user did so.

  // The `usual` names, unless the user has given another.
  static ColumnQuery For(std::string option, const std::string& given,
                         std::vector<std::string> usual);
};

// A delimited file with a header. The header is the first row that has all `required` columns, with
// commas, semicolons or tabs between them; rows above it are titles.
class Table {
 public:
  Table(const Path& path, const std::vector<ColumnQuery>& required);

  const std::vector<std::string>& header() const { return header_; }

  // Throws if two columns match, or if none matches a name that the user chose.
  std::optional<size_t> Find(const ColumnQuery& query) const;

  // Moves to the next row, which must have a cell for each column. False at the end.
  bool Next();
  void Rewind();  // To just before the first row.

  std::string_view cell(size_t column) const { return reader_.fields()[column]; }

  // A cell that is kept as text, so must be valid UTF-8.
  std::string_view Text(size_t column) const;

  const std::string& name() const { return reader_.name(); }
  int64_t line() const { return reader_.line(); }
  std::string Where() const { return reader_.Where(); }

 private:
  bool FindHeader(char delimiter, const std::vector<ColumnQuery>& required);

  CsvReader reader_;
  std::vector<std::string> header_;
  char delimiter_ = ',';
  int64_t header_line_ = 0;
};

}  // namespace mqgnn
