#pragma once

#include <cstring>
#include <span>
#include <string_view>

#include "common/graph/edge_data.h"

namespace mqgnn {

// Until the edges are sorted, an edge's values of all columns travel side by side as one row of
// bytes. Only kBySourceColumn, which comes of sorting, is not in it.
class EdgeRow {
 public:
  // One column's bytes in a row. If the graph lacks the column, it reads as 0 and takes nothing.
  struct Field {
    template <class T>
    T Get(const std::byte* row) const {
      T value{};
      if (bytes > 0) std::memcpy(&value, row + offset, sizeof(T));
      return value;
    }
    template <class T>
    void Set(std::byte* row, T value) const {
      if (bytes > 0) std::memcpy(row + offset, &value, sizeof(T));
    }

    int64_t offset = 0;
    int64_t bytes = 0;
  };

  explicit EdgeRow(std::span<const Column> columns) {
    for (const Column& column : columns) {
      if (column.name == kBySourceColumn) continue;
      fields_[column.name] = {bytes_, column.row_bytes()};
      bytes_ += column.row_bytes();
    }
  }

  int64_t bytes() const { return bytes_; }

  Field operator[](std::string_view column) const {
    const auto found = fields_.find(column);
    return found == fields_.end() ? Field{} : found->second;
  }

 private:
  std::map<std::string, Field, std::less<>> fields_;
  int64_t bytes_ = 0;
};

}  // namespace mqgnn
