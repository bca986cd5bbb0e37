#pragma once

#include "common/base/chunks.h"
#include "common/graph/part.h"

// A row of a sparse column has a SparseValue for each element that is not zero, in the order of
// those.
namespace mqgnn {

struct SparseValue {
  uint32_t column;
  float value;
};

inline void AppendSparse(std::span<const float> row, std::vector<SparseValue>& values) {
  for (const Range some : Chunks(std::ssize(row), 64)) {
    uint32_t bits = 0;  // Most such pieces have only zeros, which vectors find out.
    for (const float value : Within(row, some)) bits |= std::bit_cast<uint32_t>(value);
    for (int64_t at = some.begin; at < some.end && bits != 0; ++at) {
      if (row[at] != 0) values.push_back({static_cast<uint32_t>(at), row[at]});
    }
  }
}

// The values of all those rows. Throws InputError unless they fit the column.
inline std::span<const SparseValue> SparseValuesOf(const Rows& rows, const Column& column) {
  const std::span<const SparseValue> values = rows.As<SparseValue>();
  if (std::ranges::any_of(rows.offsets, [](int64_t at) { return at % sizeof(SparseValue) != 0; }) ||
      std::ranges::any_of(values, [&](SparseValue one) { return one.column >= column.width; }))
    throw InputError("the column \"{}\" is damaged", column.name);
  return values;
}

// Rows of a column of features as float32, however they are stored.
inline Rows AsFloats(Rows rows, const Column& column) {
  if (!column.sparse() && column.dtype != kFloat16Type) return rows;
  const int64_t count =
      column.sparse() ? rows.offsets.size() - 1 : rows.data.size() / column.row_bytes();
  Array<float> floats(count * column.width);
  if (column.sparse()) {
    std::ranges::fill(floats, 0);
    const std::span<const SparseValue> values = SparseValuesOf(rows, column);
    for (int64_t row = 0, at = 0; row < count; ++row) {
      for (; at * int64_t{sizeof(SparseValue)} < rows.offsets[row + 1]; ++at)
        floats[row * column.width + values[at].column] = values[at].value;
    }
  } else {
    WidenFinite(rows.As<Float16>(), floats.data());
  }
  return {.data = floats.ShareBytes(), .remote_bytes = rows.remote_bytes};
}

}  // namespace mqgnn
