#pragma once

#include <string>
#include <vector>

#include "common/tables/table.h"

namespace mqgnn {

inline constexpr int kMostTitleRows = 50;

struct TextLayout {
  CsvDialect dialect;
  std::vector<std::string> header;  // As written. Empty if there is none.
  size_t columns = 0;
  int64_t first_line = 0;  // Of the header, or else of the first row.
};

// Finds the delimiter and the header in the start of a file. Throws if that is ambiguous.
TextLayout FindLayout(std::string_view sample, const std::string& name,
                      const std::vector<ColumnQuery>& wanted, const TableOptions& options);

// Whether the record that `reader` has just read from `text` starts with a bare # or % and a blank.
bool IsRemark(const CsvReader& reader, std::string_view text, char delimiter);

// The column that a field of the header describes.
TableColumn ColumnOf(std::string_view field, size_t place);

}  // namespace mqgnn
