#include <map>
#include <set>

#include "common/graph/draw.h"
#include "common/sampling/neighbor_sampler.h"
#include "tests/support/test_graph.h"
#include "trainer/data/batch_plan.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

// 0 <- {1, 2, 3, 4}, 1 <- {0, 2}, 2 <- {4}; 3 and 4 have no in-edges, and 5 is isolated.
std::vector<Edge> SixNodes() { return {{4, 0}, {2, 0}, {3, 0}, {1, 0}, {2, 1}, {0, 1}, {4, 2}}; }

template <class Key>
double ChiSquare(const std::map<Key, int>& counts, double expected) {
  double sum = 0;
  for (const auto& [key, count] : counts) sum += (count - expected) * (count - expected) / expected;
  return sum;
}

TEST(Sampling, AllNeighboursComeInOrdinalOrderWithWholeGraphDegrees) {
  for (const int parts : {1, 3, 6}) {
    const TestGraph graph(6, SixNodes(), parts);
    const Neighbors all =
        graph.mapped().Sample(graph.NodesAt({1, 5, 0, 1}), {.source_degrees = true});
    EXPECT_THAT(ToVector(all.offsets), ElementsAre(0, 2, 2, 6, 8));
    EXPECT_THAT(graph.OrdinalsOf(all.sources), ElementsAre(0, 2, 1, 2, 3, 4, 0, 2));
    EXPECT_THAT(ToVector(all.degrees), ElementsAre(2, 0, 4, 2));
    EXPECT_THAT(ToVector(all.source_degrees), ElementsAre(4, 1, 2, 1, 0, 0, 4, 1));
  }
}

TEST(Sampling, AHubGetsAllItsSourcesFromOtherParts) {
  std::vector<Edge> edges;
  std::vector<int64_t> expected;
  for (const Vertex hub : {0, 1}) {
    for (Vertex source = 2; source < 2000 - 1300 * hub; ++source) {
      edges.push_back({source, hub});
      expected.push_back(source);
    }
  }
  const TestGraph graph(2000, edges, 7);
  EXPECT_EQ(graph.OrdinalsOf(graph.mapped().Sample(graph.NodesAt({0, 1}), {}).sources), expected);
}

TEST(Sampling, BlocksChainFromTheSeedsWithDestinationsFirst) {
  const TestGraph graph(6, SixNodes(), 2);
  const std::vector<Block> blocks =
      NeighborSampler(graph.mapped(), {.fanouts = {-1, -1}}).Sample(graph.NodesAt({5, 1}), {});
  EXPECT_THAT(graph.OrdinalsOf(blocks[1].nodes), ElementsAre(5, 1, 0, 2));
  EXPECT_THAT(ToVector(blocks[1].sources), ElementsAre(Row{2}, Row{3}));
  // The input block is not relabelled: after its destinations it has a row for each edge.
  EXPECT_THAT(graph.OrdinalsOf(blocks[0].nodes), ElementsAre(5, 1, 0, 2, 0, 2, 1, 2, 3, 4, 4));
  EXPECT_THAT(ToVector(blocks[0].offsets), ElementsAre(0, 0, 2, 6, 7));
}

TEST(Sampling, TwoOfFourAreUniformAndIndependentAcrossStepsAndHops) {
  const TestGraph graph(6, SixNodes(), 1);
  const NeighborSampler sampler(graph.mapped(), {.fanouts = {2, 2}});
  const std::array<int64_t, 1> index = {0};
  BatchPlan plan({index, 100, 1}, 0);  // For the keys that training really uses.
  const auto pair_of = [](const Block& block) {
    return 1 << Index(block.nodes[Index(block.sources[0])]) |
           1 << Index(block.nodes[Index(block.sources[1])]);
  };
  std::map<int, int> pairs;
  std::map<std::pair<int, int>, int> across_hops;
  std::map<std::pair<int, int>, int> across_steps;
  int previous = 0b110;
  for (int step = 0; step < 60'000; ++step) {
    const std::vector<Block> blocks =
        sampler.Sample(graph.NodesAt({0}), {plan.At(step).sampling_key});
    const int pair = pair_of(blocks[1]);
    ++pairs[pair];
    ++across_hops[{pair, pair_of(blocks[0])}];
    ++across_steps[{pair, std::exchange(previous, pair)}];
  }
  // The limits are the 99.9th percentiles for 5 and 35 degrees of freedom.
  ASSERT_EQ(pairs.size(), 6);
  EXPECT_LT(ChiSquare(pairs, 10'000), 20.5);
  for (const auto& joint : {across_hops, across_steps}) {
    ASSERT_EQ(joint.size(), 36);
    EXPECT_LT(ChiSquare(joint, 60'000 / 36.0), 66.6);
  }
}

TEST(Sampling, LargeSubsetsAreDistinctAndUniform) {
  std::array<int, 100> counts{};
  std::vector<int64_t> drawn(40);
  for (int key = 0; key < 5000; ++key) {
    DrawSubset(100, RandomKey{9}.With(key), drawn);
    ASSERT_EQ(std::set(drawn.begin(), drawn.end()).size(), 40);
    for (const int64_t value : drawn) ++counts.at(value);
  }
  for (const int count : counts) EXPECT_NEAR(count, 2000, 140);  // Four standard deviations.
}

TEST(Sampling, APartWithMoreThan65535SlotsKeepsItsEdges) {
  const TestGraph graph(70'000, {{69'999, 0}, {65'536, 0}, {0, 69'999}}, 1);
  const Neighbors all = graph.mapped().Sample(graph.NodesAt({0, 69'999}), {});
  EXPECT_THAT(graph.OrdinalsOf(all.sources), ElementsAre(65'536, 69'999, 0));
}

}  // namespace
}  // namespace mqgnn
