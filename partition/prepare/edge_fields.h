#pragma once

#include "partition/prepare/edge_examples.h"
#include "partition/prepare/feature_rows.h"

namespace mqgnn {

// The features of one type of edge, or its outcomes, as they are stored.
class EdgeFieldSet {
 public:
  // `kind` is kEdgeFeatures or kEdgeOutcomes. It checks every value, and fits the scaling and the
  // categories on the training edges of any `examples`, but for those that are `left_out`.
  using LeftOut = std::function<std::vector<bool>()>;  // By edge, or empty for none.
  EdgeFieldSet(std::string_view kind, std::vector<FeatureBlock> blocks, const ReadEdges& edges,
               const EdgeExamples* examples, const LeftOut& left_out, const Recipe& recipe);
  EdgeFieldSet(const EdgeFieldSet&) = delete;
  EdgeFieldSet& operator=(const EdgeFieldSet&) = delete;

  int64_t width() const { return rows_.width(); }
  std::vector<Transform> transforms() const;

  // Writes the values of each of those edges, with `stride` bytes from one's to the next.
  void Write(Range edges, std::byte* out, int64_t stride) const;

 private:
  void Check(const EdgeExamples* examples, const Recipe& recipe) const;
  void Fit(const EdgeExamples* examples, const std::vector<bool>& left_out, const Recipe& recipe);

  std::vector<FeatureBlock> blocks_;
  FeatureRows rows_;
  Transform transform_;
  std::optional<Transform> fill_;  // Without it, a gap is stored as 0.
};

// The labels as an outcome: the number, or a field for each of the commonest classes in training.
FeatureBlock LabelsAsOutcome(const ReadEdges& edges, const EdgeExamples& examples,
                             const Recipe& recipe);

}  // namespace mqgnn
