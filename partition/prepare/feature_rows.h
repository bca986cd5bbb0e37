#pragma once

#include <vector>

#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// The features of one type of node, side by side and as they were read.
class FeatureRows {
 public:
  struct Feature {
    std::string name;                     // Its number within its block, if the input has none.
    const FeatureBlock* block = nullptr;  // Null for one that is zero throughout.
    int64_t column = 0;                   // In that block.
  };

  explicit FeatureRows(const NodeSet& nodes);

  // Keeps the features that the model takes, in its order. Throws if the input lacks one, unless it
  // is merely a category or an index that no node has.
  void Follow(const Fitted::Features& model, const std::string& run);

  void Keep(const std::vector<bool>& wanted);

  const std::vector<Feature>& features() const { return features_; }
  int64_t width() const { return std::ssize(features_); }
  bool named() const { return named_; }

  // Passes all rows in order, which `visit` may change.
  void Scan(const std::function<void(Range, std::span<float>)>& visit) const;

 private:
  bool MayLack(const std::string& name) const;

  const NodeSet& nodes_;
  std::vector<Feature> features_;
  bool named_ = false;
  bool as_read_ = false;  // Whether they are just those of the only block.
};

}  // namespace mqgnn
