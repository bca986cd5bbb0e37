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

// The same for any node. It reads the whole column, so it is for messages.
inline std::string IdAt(const NodeColumn& ids, int64_t ordinal) {
  std::string id;
  ids.scan([&](const RowBlock& block) {
    if (ordinal >= block.rows.begin && ordinal < block.rows.end)
      id = IdInBlock(ids, block, ordinal);
  });
  return id;
}

}  // namespace mqgnn
