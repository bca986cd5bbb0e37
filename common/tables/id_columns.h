#pragma once

#include <array>
#include <functional>

#include "common/tables/table.h"

namespace mqgnn {

// Where a table has its ids, for every command that reads one.

ColumnQuery IdQuery(const std::string& given, bool required = true);

struct EndQueries {
  EndQueries(const std::string& source, const std::string& target);

  std::vector<ColumnQuery> ends;
  std::array<std::string, 2> types;  // Of the nodes at each, if there are types.
};

// The columns of the source and the target: by their names, or as the first of a table that has no
// header or no `others` than those. Columns that are named after the two types come in any order.
std::array<size_t, 2> FindEnds(const Table& table, const EndQueries& queries,
                               const std::vector<std::optional<size_t>>& others = {});

// Gets an id, and the row that has it.
using IdVisitor = std::function<void(std::string_view, const TableBlock&, int64_t row)>;

// Passes those of a file with an id on each line, or of a table with a column of ids.
void ScanIdList(const std::string& source, const ColumnQuery& query, const Workspace& workspace,
                const IdVisitor& visit);

// Passes the source and then the target of each row.
void ScanPairList(const std::string& source, const EndQueries& queries, const Workspace& workspace,
                  const IdVisitor& visit);

}  // namespace mqgnn
