#pragma once

#include <cstring>

#include "partition/input_graph.h"

namespace mqgnn {

// A node's id as the user wrote it, from a block of the column of ids.
inline std::string IdInBlock(const NodeColumn& ids, const RowBlock& block, int64_t ordinal) {
  if (ids.column.ragged) return std::string(block.text(ordinal));
  int64_t number = 0;
  std::memcpy(&number, &block.data[sizeof(number) * (ordinal - block.rows.begin)], sizeof(number));
  return std::to_string(number);
}

}  // namespace mqgnn
