#include <gmock/gmock.h>

#include <numeric>

#include "common/graph/edge_picker.h"
#include "common/graph/mapped_part.h"

namespace mqgnn {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

// Node 0 has an edge from each other node. One is heavy, and a fourth have no weight.
struct WeightedStar {
  explicit WeightedStar(uint32_t degree) : offsets(degree + 2, degree) {
    offsets[0] = 0;
    for (uint32_t node = 0; node <= degree; ++node) ordinals.push_back(Ordinal{node});
    for (uint32_t node = 1; node <= degree; ++node) {
      slots.push_back(node);
      weights.push_back(static_cast<float>(node == 3 ? degree : node % 4));
    }
  }

  // The mean factor of each edge, over many draws.
  std::vector<double> MeanFactors(SampleOptions options) const {
    constexpr int kDraws = 6000;
    MappedPart part({.parts = {{.nodes = std::ssize(ordinals)}}},
                    {{.ids = {0, std::ssize(ordinals)},
                      .ordinals = ordinals,
                      .offsets = offsets,
                      .slots = slots.data(),
                      .edge_weights = weights}});
    const NodeId hub{0};
    std::vector<double> means(slots.size());
    for (int draw = 0; draw < kDraws; ++draw) {
      options.key = RandomKey{7}.With(draw);
      const Neighbors drawn = part.Sample({&hub, 1}, options).get();
      for (int64_t e = 0; e < drawn.sources.size(); ++e)
        means[Index(drawn.sources[e]) - 1] += drawn.weights[e] / kDraws;
    }
    return means;
  }

  std::vector<Ordinal> ordinals;
  std::vector<int64_t> offsets;
  std::vector<uint32_t> slots;
  std::vector<float> weights;
};

std::vector<double> SharesOf(std::vector<double> values, double total) {
  for (double& value : values) value /= total;
  return values;
}

// The longer list takes its total from the running sums.
TEST(StoredWeights, EveryDrawEstimatesTheWeightedMeanAndSumWithoutBias) {
  for (const uint32_t degree : {12, 70}) {
    const WeightedStar star(degree);
    const double total = std::reduce(star.weights.begin(), star.weights.end(), 0.0);
    const std::vector<double> shares = SharesOf({star.weights.begin(), star.weights.end()}, total);
    for (const Draw draw : {Draw::kUniform, Draw::kByWeight, Draw::kShared, Draw::kCachedFirst}) {
      SampleOptions options{.fanout = static_cast<int>(degree / 3), .draw = draw};
      options.weight_use = WeightUse::kMean;
      EXPECT_THAT(star.MeanFactors(options), Pointwise(DoubleNear(0.025), shares));
      options.weight_use = WeightUse::kSum;
      EXPECT_THAT(SharesOf(star.MeanFactors(options), total), Pointwise(DoubleNear(0.025), shares));
    }
  }
}

TEST(StoredWeights, AHiddenEdgeHasNoShareInAMean) {
  const WeightedStar star(12);
  HiddenEdges hidden{{5}, 4};
  hidden.hidden = {hidden.BucketOf(Ordinal{0}, Ordinal{3})};
  std::vector<double> visible(star.weights.begin(), star.weights.end());
  for (int64_t node = 1; node <= 12; ++node) {
    if (hidden.BucketOf(Ordinal{0}, Ordinal{node}) == hidden.hidden[0]) visible[node - 1] = 0;
  }
  const std::vector<double> shares = SharesOf(visible, std::reduce(visible.begin(), visible.end()));
  for (const int fanout : {3, kAllNeighbors}) {
    for (const Draw draw : {Draw::kUniform, Draw::kByWeight, Draw::kShared}) {
      EXPECT_THAT(
          star.MeanFactors(
              {.fanout = fanout, .draw = draw, .hidden = hidden, .weight_use = WeightUse::kMean}),
          Pointwise(DoubleNear(fanout < 0 ? 1e-6 : 0.02), shares));
    }
  }
}

}  // namespace
}  // namespace mqgnn
