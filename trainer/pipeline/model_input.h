#pragma once

#include <string>
#include <vector>

#include "common/graph/dist_graph.h"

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
    kTyped,   // As TypedRows.
  };

  Form form = Form::kSummed;
  std::vector<NodeInput> types;  // For kTyped, in the dataset's order.
  std::vector<float> scaling;    // For kPacked, if the dataset has floats: as in Calibration.

  // Whether the rows are used as the feature column stores them, so that a device may cache them.
  bool stored() const { return form != Form::kTyped && scaling.empty(); }
};

// Those of some nodes that have one type.
struct TypedRows {
  Array<int64_t> positions;  // Among the nodes.
  Array<int64_t> numbers;    // Within the type, if it has no features.
  Array<float> features;
};

// By type. The bytes that came over the network are added to `remote_bytes`.
std::vector<TypedRows> ReadTypedRows(const DistGraph& graph, std::span<const NodeInput> types,
                                     std::span<const NodeId> nodes, int64_t& remote_bytes);

// Standardises and packs the rows, and has the addresses point at the result.
void PackFeatures(std::span<const float> scaling, FeatureRows& rows);

}  // namespace mqgnn
