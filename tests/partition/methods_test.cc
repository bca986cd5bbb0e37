#include <numeric>

#include "partition/methods/rebalance.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

TEST(Adjacency, MergesRepeatsDropsLoopsAndCountsBoth) {
  const CleanedEdges cleaned =
      BuildAdjacency(MakeInput(4, {{2, 0}, {1, 0}, {2, 0}, {0, 0}, {0, 1}, {3, 3}, {2, 0}}));
  EXPECT_THAT(cleaned.adjacency.offsets, ElementsAre(0, 2, 3, 3, 3));
  EXPECT_THAT(cleaned.adjacency.neighbors, ElementsAre(1, 2, 0));
  EXPECT_EQ(cleaned.repeats, 2);
  EXPECT_EQ(cleaned.loops, 2);
  const Adjacency both = Symmetrize(cleaned.adjacency);
  EXPECT_THAT(both.offsets, ElementsAre(0, 2, 3, 4, 4));
  EXPECT_THAT(both.neighbors, ElementsAre(1, 2, 0, 0));
}

TEST(Rebalance, SpreadsAnAssignmentThatPutsEverythingInOnePart) {
  const Adjacency graph =
      Symmetrize(BuildAdjacency(MakeInput(400, RandomEdges(400, 900, 1))).adjacency);
  std::vector<Vertex> training(100);
  std::iota(training.begin(), training.end(), 0);
  Assignment assignment(400, 2);
  Rebalance(graph, training, 4, assignment);
  for (int part = 0; part < 4; ++part) {
    EXPECT_LE(std::count(assignment.begin(), assignment.begin() + 100, part), 26);
    EXPECT_LE(std::ranges::count(assignment, part), 105);
  }
}

TEST(Rebalance, FillsAnEmptyPartEvenIfNoneIsOverloaded) {
  Assignment assignment = {0, 0, 1, 1};
  Rebalance(BuildAdjacency(MakeInput(4, {})).adjacency, {}, 3, assignment);
  for (const int part : {0, 1, 2}) EXPECT_THAT(assignment, testing::Contains(part));
}

}  // namespace
}  // namespace mqgnn
