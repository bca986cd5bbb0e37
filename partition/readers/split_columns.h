#pragma once

#include <array>
#include <optional>

#include "common/graph/graph_info.h"
#include "common/tables/cells.h"
#include "common/tables/table.h"

namespace mqgnn {

// The columns that say which split a row is in, in a table of nodes or of edges.
struct SplitColumns {
  // With `none` as the query's given name, it finds none.
  static SplitColumns Find(const Table& table, const ColumnQuery& query);

  std::vector<size_t> all() const;

  // Nothing for a row in no split. Throws for any other word, and for a row in two.
  std::optional<Split> Of(const TableBlock& block, int64_t row) const;

  std::optional<size_t> names;
  std::array<std::optional<size_t>, 3> masks;  // By Split.
};

}  // namespace mqgnn
