#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "partition/readers/node_set.h"
#include "partition/readers/sparse_input.h"

namespace mqgnn {

// What the edges of a list have beside their ends and weights, as it was read.
struct EdgeValues {
  // With times or labels, each row is an edge of its own, and held-out ones are in the list too.
  bool events = false;
  std::shared_ptr<Spool> splits;  // Then an int8 for each edge, if the input has a split.
  std::optional<TimeList> times;
  LabelTexts labels;
  std::string label_name;
  std::string weight_name = "weight";
  std::vector<FeatureBlock> features;
  std::vector<FeatureBlock> outcomes;
};

// The edges of one type, on disk. Each end is numbered within its own node type.
class EdgeList {
 public:
  explicit EdgeList(const Path& folder)
      : edges_(std::make_shared<Spool>(folder)), weights_(std::make_shared<Spool>(folder)) {}

  // Without weights, each is 1.
  void Append(std::span<const Edge> edges, std::span<const float> weights);
  void Append(std::span<const SparseEntry> entries);  // Each from its row to its column.

  int64_t count() const { return edges_->size() / int64_t{sizeof(Edge)}; }

  bool has_weights() const { return has_weights_; }  // Also if all are 1.

  bool has_negative_weights() const { return has_negative_weights_; }
  FeatureBlock WeightsAsBlock() const;
  void DropWeights(const Path& folder);

  Edge At(int64_t row) const;

  // `first` has the number that the first node of each end's type gets. It is weighted unless all
  // weights are 1.
  EdgeSet AsSet(Edge first) const;

  EdgeValues values;

 private:
  std::shared_ptr<Spool> edges_;
  std::shared_ptr<Spool> weights_;  // Empty until a weight is not 1.
  bool has_weights_ = false;
  bool has_negative_weights_ = false;
};

// What a file of edges holds, by Split. Those to train on are always there.
using EdgeLists = std::array<std::optional<EdgeList>, 3>;

inline constexpr size_t kMostRelations =
    32'000;  // With their reverses, they are numbered in 16 bits.

// The same for each relation, or under an empty name for a file without them.
using ListsByRelation = std::map<std::string, EdgeLists>;

}  // namespace mqgnn
