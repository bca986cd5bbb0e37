#include <map>

#include "partition/edge_sorter.h"
#include "partition/methods/rebalance.h"
#include "partition/readers/id_index.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

EdgeSet BothWays(EdgeSet set) {
  set.reverse_type = set.type;
  return set;
}

ListBlock Whole(const Adjacency& graph) {
  ListBlock block;
  graph.Read({0, graph.nodes()}, block);
  return block;
}

class Partitioning : public testing::Test {
 protected:
  SortedEdges Sort(const EdgeSet& set, const SortOptions& options) const {
    return SortEdges(std::array{set}, options, workspace_);
  }

  TemporaryFolder folder_;
  Workspace workspace_{.folder = folder_.path()};
};

TEST_F(Partitioning, SortingMergesRepeatsDropsLoopsAndCountsBoth) {
  const EdgeSet set = SetOf({{2, 0}, {1, 0}, {2, 0}, {0, 0}, {0, 1}, {3, 3}, {2, 0}});
  const SortedEdges cleaned = Sort(set, {.nodes = 4});
  EXPECT_THAT(cleaned.adjacency.offsets, ElementsAre(0, 2, 3, 3, 3));
  EXPECT_THAT(Whole(cleaned.adjacency).neighbors, ElementsAre(1, 2, 0));
  EXPECT_EQ(cleaned.repeats, 2);
  EXPECT_EQ(cleaned.loops, 2);
  const SortedEdges both = Sort(BothWays(set), {.nodes = 4, .loops = Loops::kKeep});
  EXPECT_THAT(both.adjacency.offsets, ElementsAre(0, 3, 4, 5, 6));
  EXPECT_THAT(Whole(both.adjacency).neighbors, ElementsAre(0, 1, 2, 0, 0, 3));
  EXPECT_EQ(both.repeats, 2);
}

TEST_F(Partitioning, SortingInManyPiecesGivesWhatAMapGives) {
  constexpr int64_t kNodes = 3000;
  const std::vector<Edge> edges = RandomEdges(kNodes, 600'000, 3);
  const std::vector<float> weights = RandomValues(std::ssize(edges), 4);
  workspace_.memory = int64_t{9} << 20;
  const SortedEdges sorted = Sort(SetOf(edges, weights), {.nodes = kNodes});
  std::map<std::pair<int64_t, Vertex>, float> expected;
  for (size_t i = 0; i < edges.size(); ++i) {
    if (edges[i].source == edges[i].target) continue;
    float& weight = expected.try_emplace({edges[i].target, edges[i].source}, -1).first->second;
    weight = std::max(weight, weights[i]);
  }
  ASSERT_EQ(sorted.adjacency.edges(), std::ssize(expected));
  const ListBlock found = Whole(sorted.adjacency);
  for (int64_t at = 0; const auto& [ends, weight] : expected) {
    ASSERT_TRUE(at >= found.span(ends.first).begin && at < found.span(ends.first).end);
    ASSERT_EQ(found.neighbors[at], ends.second);
    ASSERT_EQ(found.weights[at++], weight);
  }
}

TEST_F(Partitioning, RebalanceSpreadsAnAssignmentThatPutsEverythingInOnePart) {
  const Adjacency graph = Sort(BothWays(SetOf(RandomEdges(400, 900, 1))), {.nodes = 400}).adjacency;
  std::vector<int8_t> splits(100, static_cast<int8_t>(Split::kTrain));
  splits.resize(400, kNoSplit);
  Assignment assignment(400, 2);
  Rebalance(graph, splits, 4, assignment);
  for (int part = 0; part < 4; ++part) {
    EXPECT_LE(std::count(assignment.begin(), assignment.begin() + 100, part), 26);
    EXPECT_LE(std::ranges::count(assignment, part), 105);
  }
}

TEST_F(Partitioning, RebalanceFillsAnEmptyPartEvenIfNoneIsOverloaded) {
  Assignment assignment = {0, 0, 1, 1};
  Rebalance(Sort(SetOf({}), {.nodes = 4}).adjacency, std::vector(4, kNoSplit), 3, assignment);
  for (const int part : {0, 1, 2}) EXPECT_THAT(assignment, testing::Contains(part));
}

// Only the offsets of a graph are in memory, so one of any size can be made up.
TEST_F(Partitioning, MetisRefusesAGraphOfTwoToThe31EdgesAndAutoAvoidsIt) {
  const std::vector splits(2, kNoSplit);
  for (const auto& [edges, cause] : {std::pair{int64_t{INT32_MAX}, "raise --memory"},
                                     {int64_t{INT32_MAX} + 1, "32-bit limit of METIS"}}) {
    const Adjacency graph{.offsets = {0, 1, edges}};
    const PartitionProblem problem{graph, true, splits, 2, 0, workspace_};
    EXPECT_THAT([&] { AssignParts("metis", problem); }, FailsWith<InputError>(cause));
    EXPECT_EQ(ChooseMethod(problem), "stream");
  }
}

TEST(IdIndex, FindsEachOfManyIdsAndNoOther) {
  IdIndex index;
  for (Vertex node = 0; node < 20'000; ++node)
    index.Add(IdIndex::KeyOf(std::to_string(node)), node);
  for (Vertex node = 0; node < 20'000; ++node) {
    ASSERT_EQ(index.Find(IdIndex::KeyOf(std::to_string(node))), node);
    ASSERT_EQ(index.Find(IdIndex::KeyOf(Format("0{}", node))), kNoVertex);
  }
}

}  // namespace
}  // namespace mqgnn
