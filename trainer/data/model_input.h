#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/graph/part.h"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

// One type of node, as a model's input.
struct NodeInput {
  std::string type;
  int64_t nodes = 0;
  int64_t features = 0;  // Without any, each node has a learned embedding.

  bool operator==(const NodeInput&) const = default;
};

// How the first layer takes its sources' rows.
struct InputPlan {
  enum class Form : uint8_t {
    kSummed,  // It only aggregates them, so they are read in place and servers may sum them.
    kDense,   // As a matrix.
    kPacked,  // As packed rows, in place.
    kTyped,   // Type by type, each dense, sparse or as the numbers of learned rows.
  };

  Form form = Form::kSummed;
  std::vector<NodeInput> types;  // For kTyped, in the dataset's order.
  std::vector<float> scaling;    // For kPacked, if the dataset has floats: as in Calibration.

  // Whether the rows are used as the feature column stores them, so that a device may cache them.
  bool stored() const { return scaling.empty(); }
};

// `count` rows that a layer starts from. Without a matrix they may lie apart.
struct LayerRows {
  SummedRows rows;
  int64_t count = 0;
};

// The input rows of nodes of one type.
struct InputRows {
  Array<const float*> addresses;  // By node, and then by sum of a server.
  Array<float> values;            // In their place, once the rows are copied together.
  int64_t width = 0;
  SparseMatrix matrix;       // If there is one, its product with those rows is meant.
  Array<int64_t> positions;  // Under kTyped: among the nodes of all types.
  Array<int64_t> numbers;    // Within the type, if it has no features.
  Array<const float*> held;  // By node: the addresses that are a device's, or null. May be empty.
  bool sparse = false;       // If so, `matrix` has the rows themselves,
  Array<int64_t> columns;    // and these are the features that its columns stand for.

  RowsView view() const {
    return {values.data(), values.empty() ? addresses.data() : nullptr, width};
  }
  LayerRows rows() const {
    if (!matrix.offsets.empty()) return {{&matrix, view()}, matrix.rows()};
    return {{nullptr, view()}, values.empty() ? addresses.size() : values.size() / width};
  }
};

// What a model's first layer starts from. Valid for as long as the graph and its caches are.
struct Inputs {
  std::vector<InputRows> types;  // Just one, but for kTyped.
  std::vector<Rows> received;    // This and the next hold some of the rows.
  std::shared_ptr<const void> favourites;
  // Set if a GPU has found them, and so has all the arrays: what its copies of rows take.
  std::optional<int64_t> brought_bytes;

  int64_t received_bytes() const {
    int64_t bytes = 0;
    for (const Rows& rows : received) bytes += rows.data.size();
    for (const InputRows& rows : types) bytes += rows.sparse ? rows.matrix.bytes() : 0;
    return bytes;
  }
};

// But for the addresses, which differ by device, and for what is on a GPU already.
template <class Visit>
void ForEachArray(Inputs& inputs, Visit visit) {
  if (inputs.brought_bytes) return;
  for (InputRows& rows : inputs.types) {
    ForEachArray(rows.matrix, visit);
    visit(rows.values);
    visit(rows.positions);
    visit(rows.numbers);
    visit(rows.columns);
  }
}

}  // namespace mqgnn
