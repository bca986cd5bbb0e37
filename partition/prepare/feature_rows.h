#pragma once

#include <vector>

#include "partition/prepare/recipe.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// The features of one type of node or edge, side by side and as they were read.
class FeatureRows {
 public:
  struct Feature {
    std::string name;                     // Its number within its block, if the input has none.
    const FeatureBlock* block = nullptr;  // Null for one that is zero throughout.
    int64_t column = 0;                   // In that block.
  };

  // The blocks must outlive it.
  FeatureRows(std::span<const FeatureBlock> blocks, int64_t count);

  // Keeps the features that the model takes, in its order. Throws if the input lacks one, unless it
  // is merely a category or an index that no node has.
  void Follow(const Fitted::Features& model, const std::string& run);

  void Keep(const std::vector<bool>& wanted);

  const std::vector<Feature>& features() const { return features_; }
  int64_t width() const { return std::ssize(features_); }
  int64_t count() const { return count_; }
  bool named() const { return named_; }

  // Passes the rows in order, which `visit` may change.
  using Visitor = std::function<void(Range, std::span<float>)>;
  void Scan(const Visitor& visit) const { Scan({0, count_}, visit); }
  void Scan(Range wanted, const Visitor& visit) const;

 private:
  bool MayLack(const std::string& name) const;

  std::span<const FeatureBlock> blocks_;
  int64_t count_;
  std::vector<Feature> features_;
  bool named_ = false;
  bool as_read_ = false;  // Whether they are just those of the only block.
};

}  // namespace mqgnn
