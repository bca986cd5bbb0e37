#pragma once

#include "common/graph/node_types.h"
#include "python/binding/arrays.h"
#include "python/binding/open_graph.h"

namespace mqgnn {

// What OpenGraph::Read gave: an array with a row for each node, or a list of bytes.
inline nb::object ColumnView(const GraphInfo& graph, const Column& column, const Rows& rows) {
  if (column.ragged && !column.sparse()) {
    nb::list values;
    for (int64_t i = 0; i + 1 < rows.offsets.size(); ++i)
      values.append(
          nb::bytes(rows.data.data() + rows.offsets[i], rows.offsets[i + 1] - rows.offsets[i]));
    return values;
  }
  const bool features = HoldsFeatures(graph, column);
  const DType dtype = features ? DType::Of<float>() : column.dtype;
  std::vector<int64_t> shape = {rows.data.size() / (column.width * dtype.size)};
  if (features || column.width > 1) shape.push_back(column.width);
  return nb::cast(ViewOf(rows.data.owner(), rows.data.data(), dtype, shape));
}

}  // namespace mqgnn
