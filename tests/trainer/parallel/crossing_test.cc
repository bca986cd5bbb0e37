#include "trainer/parallel/exchange/crossing.h"

#include "tests/support/ranks.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

GraphInfo PartsOfSizes(const std::vector<int64_t>& sizes) {
  GraphInfo info;
  for (const int64_t nodes : sizes) info.parts.push_back({.nodes = nodes});
  return info;
}

std::vector<int> RanksOfIds(const std::vector<int64_t>& sizes, std::vector<int> homes, int ranks) {
  const GraphInfo info = PartsOfSizes(sizes);
  const Owners owners(ShareParts(info, homes, ranks), ranks);
  std::vector<int> found(info.nodes());
  for (int64_t id = 0; id < info.nodes(); ++id) found[id] = owners.PlaceOf(NodeId{id}).rank;
  return found;
}

TEST(Owners, RanksKeepTheirHomePartsAndCutThemOnlyIfTheyMust) {
  EXPECT_THAT(RanksOfIds({1, 3, 2, 1}, {1, 0, 0, 1}, 2), ElementsAre(1, 0, 0, 0, 0, 0, 1));
  EXPECT_THAT(RanksOfIds({6}, {0}, 3), ElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_THAT(RanksOfIds({2, 2, 2}, {0, 1, 0}, 2), ElementsAre(0, 0, 1, 1, 0, 1));
}

// Each rank owns six nodes, written in three pieces. Its first reader needs the first and last node
// of the next rank, and its second the last again, and the middle one.
TEST(Crossing, ARowLeavesAfterItsWriterOnlyIfTheFirstReaderNeedsIt) {
  RunOnRanks([](Communicator& comm) {
    std::vector<Subgraph> subgraphs(comm.size());
    for (int rank = 0; rank < comm.size(); ++rank)
      subgraphs[rank] = {{6L * rank, 6L * rank + 6}, rank};
    const Owners owners(subgraphs, comm.size());
    const int64_t own = 6L * comm.rank();
    const int64_t next = 6L * ((comm.rank() + 1) % comm.size());
    const std::vector first = {NodeId{next + 5}, NodeId{own + 1}, NodeId{next}};
    const std::vector second = {NodeId{next + 5}, NodeId{next + 3}};
    const auto number = [](std::span<const NodeId> nodes, std::span<Row> rows) {
      for (size_t i = 0; i < nodes.size(); ++i) rows[i] = static_cast<Row>(Index(nodes[i]) % 6);
      return int64_t{6};
    };
    const std::array<std::span<const NodeId>, 2> needs = {first, second};
    const Routes routes = PlanRoutes(needs, {&comm, &owners, 3, number});

    std::vector<std::array<int64_t, 3>> rounds;
    rounds.reserve(routes.crossing.rounds.size());
    for (const Crossing::Round& round : routes.crossing.rounds)
      rounds.push_back({round.last_writer, round.first_reader, round.sent.size()});
    EXPECT_THAT(rounds, ElementsAre(ElementsAre(0, 0, 1), ElementsAre(1, 0, 0),
                                    ElementsAre(2, 0, 1), ElementsAre(2, 1, 1)));
    EXPECT_THAT(ToVector(routes.rows[0]), ElementsAre(Row{7}, Row{1}, Row{6}));
    EXPECT_THAT(ToVector(routes.rows[1]), ElementsAre(Row{7}, Row{8}));

    const Array<NodeId> nodes = owners.NodesOf(comm.rank());
    const Rows halo{
        FetchHalo(comm, routes.crossing, sizeof(NodeId), [&](int64_t row) { return &nodes[row]; })};
    EXPECT_THAT(halo.As<int64_t>(), ElementsAre(next, next + 5, next + 3));
  });
}

}  // namespace
}  // namespace mqgnn
