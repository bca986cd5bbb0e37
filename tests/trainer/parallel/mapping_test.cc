#include "trainer/parallel/exchange/mapping.h"

#include <numeric>

#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

std::vector<double> TotalsOf(const std::vector<double>& loads, int ranks) {
  std::vector<double> totals(ranks);
  for (size_t i = 0; const int rank : MapSubgraphs(loads, {}, ranks)) totals.at(rank) += loads[i++];
  return totals;
}

TEST(Mapping, SwapsReachWhatHeaviestFirstMisses) {
  EXPECT_THAT(TotalsOf({3, 3, 2, 2, 2}, 2), testing::Each(6));
}

TEST(Mapping, ASubgraphHeavierThanAShareIsLeftAlone) {
  EXPECT_EQ(std::ranges::max(TotalsOf({1, 20, 1, 1, 1, 1}, 3)), 20);
}

TEST(Mapping, FourSubgraphsARankEvenOutLoadsThatDifferFivefold) {
  for (int seed = 0; seed < 50; ++seed) {
    const int ranks = 2 + seed % 7;
    std::vector<double> loads;
    for (const float value : RandomValues(4L * ranks, seed)) loads.push_back(3 + 2 * value);
    const double mean = std::reduce(loads.begin(), loads.end()) / ranks;
    EXPECT_LT(std::ranges::max(TotalsOf(loads, ranks)), 1.05 * mean) << seed;
  }
}

TEST(Mapping, SubgraphsThatShareMostStayTogether) {
  // Three groups, whose members are i, i + 3 and i + 6, with weak ties between all.
  std::vector<SharedRows> shared;
  for (int from = 0; from < 9; ++from) {
    for (int to = 0; to < 9; ++to) {
      if (from != to) shared.push_back({from, to, from % 3 == to % 3 ? 100 : 10 + from});
    }
  }
  const std::vector<int> ranks = MapSubgraphs(std::vector<double>(9, 1), shared, 3);
  for (int i = 0; i < 6; ++i) EXPECT_EQ(ranks[i], ranks[i + 3]);
  EXPECT_THAT(std::span(ranks).first(3), testing::UnorderedElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace mqgnn
