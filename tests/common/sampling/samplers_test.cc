#include <sys/mman.h>

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "common/base/kinds.h"
#include "common/graph/edge_picker.h"
#include "common/graph/mapped_part.h"
#include "common/kernels/aggregation.h"
#include "common/sampling/kinds/layer_sampler.h"
#include "common/sampling/neighbor_sampler.h"
#include "tests/support/matrices.h"
#include "trainer/data/kept_blocks.h"

namespace mqgnn {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

// The draw of a part's first node.
Neighbors DrawFirst(const StoredPart& part, const SampleOptions& options) {
  const NodeId first{0};
  return MappedPart({.parts = {{.nodes = part.ids.size()}}}, {part})
      .Sample({&first, 1}, options)
      .get();
}

// Node 0 has an edge from each of nodes 1 to `degree`, and each of those one from node 0.
struct Star {
  explicit Star(uint32_t degree) {
    for (uint32_t node = 0; node <= degree; ++node) {
      ordinals.push_back(Ordinal{node});
      offsets.push_back(degree + node);
      if (node > 0) slots.push_back(node);
    }
    slots.resize(2L * degree, 0);
  }

  // The weight of each source that is drawn.
  std::map<int64_t, double> Pick(const SampleOptions& options) const {
    const StoredPart part{.ids = {0, std::ssize(ordinals)},
                          .ordinals = ordinals,
                          .offsets = offsets,
                          .slots = slots.data(),
                          .edge_types = types,
                          .edge_weights = weights};
    std::map<int64_t, double> drawn;
    const Neighbors all = DrawFirst(part, options);
    for (int64_t e = 0; e < all.sources.size(); ++e)
      EXPECT_TRUE(drawn.emplace(Index(all.sources[e]), all.weights[e]).second);
    return drawn;
  }

  std::vector<Ordinal> ordinals;
  std::vector<int64_t> offsets = {0};
  std::vector<uint32_t> slots;
  std::vector<uint16_t> types;
  std::vector<float> weights;
};

template <class Key>
double ChiSquare(const std::map<Key, int>& counts, const std::map<Key, double>& expected) {
  double sum = 0;
  for (const auto& [key, mean] : expected)
    sum += std::pow((counts.contains(key) ? counts.at(key) : 0) - mean, 2) / mean;
  return sum;
}

std::unique_ptr<Sampler> Make(const std::string& name, const TestGraph& graph,
                              const SamplerOptions& options) {
  return KindNamed(SamplerKinds(), name, "sampler").make(graph.mapped(), options);
}

// Within a group, a draw is a uniform subset of a fixed size, and a node of it has the weight that
// is the inverse of its chance. Together those make every node's expected weight 1.
TEST(Gns, IsUnbiasedForEveryCacheOfFiveNeighbours) {
  constexpr int kDraws = 1500;
  const Star star(5);
  std::set<std::vector<bool>> caches;
  for (uint64_t epoch = 0; caches.size() < 32; ++epoch) {
    const NodeLottery lottery{{epoch}, 0.5};
    std::vector<bool> cached;
    for (int64_t node = 1; node <= 5; ++node) cached.push_back(lottery.Has(Ordinal{node}, 1));
    if (!caches.insert(cached).second) continue;
    const int64_t c = std::ranges::count(cached, true);
    for (const Draw draw : {Draw::kCachedFirst, Draw::kOneUncached}) {
      const int64_t from_cache = std::min<int64_t>(c, c == 5 ? 3 : 2);
      const int64_t others =
          std::min(5 - c, draw == Draw::kOneUncached && c > 0 ? 1 : 3 - from_cache);
      std::map<int64_t, int> counts;
      for (int step = 0; step < kDraws; ++step) {
        const auto drawn = star.Pick(
            {.fanout = 3, .key = RandomKey{epoch}.With(step), .draw = draw, .cached = lottery});
        ASSERT_EQ(drawn.size(), from_cache + others);
        for (const auto [node, weight] : drawn) {
          ASSERT_FLOAT_EQ(weight, cached[node - 1] ? 1.0 * c / from_cache : (5.0 - c) / others);
          ++counts[node];
        }
      }
      std::map<int64_t, double> expected;
      for (int64_t node = 1; node <= 5; ++node) {
        expected[node] = kDraws * (cached[node - 1] ? 1.0 * from_cache / c : others / (5.0 - c));
      }
      EXPECT_LT(ChiSquare(counts, expected), 23.5);  // One in 10,000, at 4 degrees of freedom.
    }
  }
}

TEST(Gns, HubsAreCachedAndLeaveTheRestOfTheShareToOthers) {
  std::vector<Edge> edges;
  for (Vertex node = 1; node < 4000; ++node) edges.insert(edges.end(), {{node, 0}, {0, node}});
  const TestGraph graph(4000, edges, 3);
  const auto lottery = *Make("gns", graph, {.fanouts = {2}, .cache_share = 0.1})->Favourites({1});
  EXPECT_TRUE(lottery.Has(Ordinal{0}, 3999));
  EXPECT_NEAR(lottery.rate, 399.0 / 3999, 1e-6);
}

TEST(Gns, CachesItsShareOfTheNodesAnewEachEpoch) {
  const TestGraph graph(4000, RandomEdges(4000, 40'000, 1), 1);
  const auto sampler = Make("gns", graph, {.fanouts = {2}, .cache_share = 0.05});
  const Neighbors all = graph.mapped().Sample(graph.AllNodes(), {.fanout = 0});
  std::array<int, 4> counts{};  // By which of two epochs have a node.
  for (int64_t i = 0; i < 4000; ++i) {
    const auto has = [&](uint64_t epoch) {
      return sampler->Favourites({epoch})->Has(all.ordinals[i], all.degrees[i]) ? 1 : 0;
    };
    ++counts[has(1) + 2 * has(2)];
  }
  EXPECT_NEAR(counts[1] + counts[3], 200, 45);
  EXPECT_LT(counts[3], 30);
}

TEST(Labor, EachNodeDrawsUniformlyAndNodesWithTheSameNeighboursDrawAlike) {
  const std::vector<Edge> edges = {{2, 0}, {3, 0}, {4, 0}, {5, 0}, {2, 1}, {3, 1}, {4, 1}, {5, 1}};
  const TestGraph graph(6, edges, 3);
  const auto sampler = Make("labor", graph, {.fanouts = {2}, .input_rows = SourceRows::kDistinct});
  std::map<int64_t, int> counts;
  for (int step = 0; step < 3000; ++step) {
    const std::vector<int64_t> nodes = graph.OrdinalsOf(
        sampler->Sample(graph.NodesAt({0, 1}), {RandomKey{1}.With(step)})[0].nodes);
    ASSERT_EQ(nodes.size(), 4);
    ++counts[1 << nodes[2] | 1 << nodes[3]];
  }
  EXPECT_LT(ChiSquare(counts, {{12, 500}, {20, 500}, {36, 500}, {24, 500}, {40, 500}, {48, 500}}),
            20.5);
}

TEST(ByWeight, NeverDrawsAnEdgeOfWeightZeroAndTheOthersInProportion) {
  Star star(3);
  star.weights = {0, 1, 1, 1, 1, 1};
  EXPECT_EQ(star.Pick({.fanout = 3, .draw = Draw::kByWeight}),
            (std::map<int64_t, double>{{2, 1}, {3, 1}}));
  star.weights = {1, 2, 5, 1, 1, 1};
  std::map<int64_t, int> counts;
  for (int step = 0; step < 8000; ++step) {
    ++counts[star.Pick({.fanout = 1, .key = RandomKey{2}.With(step), .draw = Draw::kByWeight})
                 .begin()
                 ->first];
  }
  EXPECT_LT(ChiSquare(counts, {{1, 1000}, {2, 2000}, {3, 5000}}), 13.8);
}

TEST(HiddenEdges, WithTheTargetExcludedBothOtherNeighboursAreDrawn) {
  HiddenEdges hidden{.key = {1}, .buckets = 1000};
  hidden.hidden = {hidden.BucketOf(Ordinal{0}, Ordinal{2})};
  const SampleOptions hiding{.hidden = hidden};
  const DrawRules rules = DrawRules::Of(hiding, std::identity());
  EXPECT_TRUE(rules.Hides(Ordinal{0}, Ordinal{2}, 0));
  EXPECT_FALSE(rules.Hides(Ordinal{0}, Ordinal{2}, 1));
  for (uint64_t key = 0; key < 20; ++key) {
    EXPECT_EQ(Star(3).Pick({.fanout = 2, .key = {key}, .hidden = hidden}),
              (std::map<int64_t, double>{{1, 1.5}, {3, 1.5}}));
  }
  EXPECT_EQ(Star(3).Pick({.fanout = 3, .hidden = hidden}),
            (std::map<int64_t, double>{{1, 1}, {3, 1}}));
}

TEST(HiddenEdges, LeaveEveryPairOfTheOthersEquallyLikely) {
  HiddenEdges hidden{.key = {1}, .buckets = 1000};
  hidden.hidden = {hidden.BucketOf(Ordinal{0}, Ordinal{2})};
  const Star star(4);
  std::map<int64_t, int> counts;  // By the sum of the two.
  for (int step = 0; step < 3000; ++step) {
    const auto drawn = star.Pick({.fanout = 2, .key = RandomKey{3}.With(step), .hidden = hidden});
    ++counts[drawn.begin()->first + drawn.rbegin()->first];
  }
  EXPECT_LT(ChiSquare(counts, {{4, 1000}, {5, 1000}, {7, 1000}}), 13.8);
}

// Sources 20, 50 and 90 have the weights 1, 2 and 5. Source 70 outweighs them, by so much in the
// second round that their sums are lost to rounding; and source 30 is hidden.
TEST(ByWeight, DrawsOneAfterAnotherAmongTheWeightsThatAreLeft) {
  HiddenEdges hidden{.key = {1}, .buckets = 100'000};
  hidden.hidden = {hidden.BucketOf(Ordinal{0}, Ordinal{30})};
  for (const float heavy : {1e6F, 1e30F}) {
    Star star(100);
    star.weights.resize(200);
    for (const auto& [source, weight] :
         std::map<int, float>{{20, 1}, {30, 4}, {50, 2}, {70, heavy}, {90, 5}})
      star.weights[source - 1] = weight;
    std::map<int64_t, int> left_out;
    constexpr int kDraws = 4000;
    for (int step = 0; step < kDraws; ++step) {
      const auto drawn = star.Pick(
          {.fanout = 3, .key = RandomKey{4}.With(step), .draw = Draw::kByWeight, .hidden = hidden});
      ASSERT_EQ(drawn.size(), 3);
      for (const int source : {20, 50, 90}) left_out[source] += drawn.contains(source) ? 0 : 1;
    }
    const auto both = [](double a, double b) {
      return kDraws * a * b / 8 * (1 / (8 - a) + 1 / (8 - b));
    };
    EXPECT_LT(ChiSquare(left_out, {{20, both(2, 5)}, {50, both(1, 5)}, {90, both(1, 2)}}), 13.8);
  }
}

// The pages of a hub's edges that were never written become resident only where they are read.
TEST(Draws, ReadOnlyAFewOfAHubsEdges) {
  constexpr int64_t kEdges = 1 << 21;
  const std::vector<float> weights(kEdges, 1);
  const std::array<int64_t, 2> offsets = {0, kEdges};
  const Ordinal ordinal{0};
  HiddenEdges hidden{.buckets = 1000};
  hidden.hidden = {(hidden.BucketOf(ordinal, ordinal) + 1) % 1000};
  for (const SampleOptions& options :
       {SampleOptions{.by_type = {5}},
        {.fanout = 5, .hidden = hidden},
        {.draw = Draw::kByWeight, .by_type = {5}, .hidden = hidden}}) {
    void* memory = mmap(nullptr, 6 * kEdges, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 6 * kEdges, MADV_NOHUGEPAGE);
    const StoredPart hub{.ids = {0, 1},
                         .ordinals = {&ordinal, 1},
                         .offsets = offsets,
                         .slots = memory,
                         .edge_types = {static_cast<const uint16_t*>(memory) + 2 * kEdges, kEdges},
                         .edge_weights = weights};
    EXPECT_EQ(DrawFirst(hub, options).sources.size(), 5);
    std::vector<unsigned char> resident(6 * kEdges / getpagesize());
    ASSERT_EQ(mincore(memory, 6 * kEdges, resident.data()), 0);
    EXPECT_LE(std::ranges::count(resident, 1), 16);
    munmap(memory, 6 * kEdges);
  }
}

TEST(ByType, EachTypeHasItsOwnFanout) {
  Star star(7);
  star.types = {0, 0, 0, 0, 1, 3, 3, 0, 0, 0, 0, 0, 0, 0};
  const std::map<int64_t, double> drawn = star.Pick({.by_type = {1, 0, 5, -1}});
  ASSERT_EQ(drawn.size(), 3);
  EXPECT_LE(drawn.begin()->first, 4);
  EXPECT_EQ(drawn.begin()->second, 4);
  EXPECT_EQ(drawn.at(6) + drawn.at(7), 2);
}

TEST(DebiasedWeights, MatchTheWorkedVectors) {
  EXPECT_THAT(DebiasedWeights(std::array{0.25, 0.40, 0.06}, 0.29, 6),
              Pointwise(DoubleNear(1e-12), {8 / 5.0, 17 / 16.0, 35 / 12.0}));
  EXPECT_THAT(DebiasedWeights(std::vector(4, 0.1), 0.6, 10), testing::Each(DoubleNear(2.5, 1e-12)));
  EXPECT_THAT(DebiasedWeights(std::array{0.9, 0.1 - 1e-18, 1e-18}, 0, 3),
              testing::Each(DoubleNear(1, 1e-12)));
}

TEST(DebiasedWeights, GiveEachCandidateAnExpectedWeightOfOneOverAllDraws) {
  const std::array<double, 5> chances = {0.4, 0.25, 0.2, 0.1, 0.05};
  for (size_t count = 1; count <= chances.size(); ++count) {
    std::array<double, 5> expected{};
    std::array<int, 5> order = {0, 1, 2, 3, 4};
    do {
      double chance = 1;
      double left = 1;
      std::vector<double> drawn;
      double undrawn = 0;
      for (size_t k = 0; k < order.size(); ++k) {
        chance *= chances[order[k]] / std::exchange(left, left - chances[order[k]]);
        k < count ? drawn.push_back(chances[order[k]]) : void(undrawn += chances[order[k]]);
      }
      for (size_t k = 0; const double weight : DebiasedWeights(drawn, undrawn, 5))
        expected[order[k++]] += chance * weight;
    } while (std::ranges::next_permutation(order).found);
    EXPECT_THAT(expected, testing::Each(DoubleNear(1, 1e-9))) << count;
  }
}

class LayerWise : public testing::TestWithParam<std::tuple<std::string, bool>> {
 protected:
  static constexpr int kNodes = 9;

  LayerWise() {
    for (int v = 0; v < kNodes; ++v) matrix_[v][v] = 1;
    for (const auto [source, target] : edges_) matrix_[target][source] = 1;
    std::vector<double> sums;
    for (const auto& row : matrix_) sums.push_back(std::reduce(row.begin(), row.end()));
    for (int at = 0; at < kNodes * kNodes; ++at)
      matrix_[at / kNodes][at % kNodes] /= std::sqrt(sums[at / kNodes] * sums[at % kNodes]);
  }

  std::unique_ptr<Sampler> Of(int64_t size, bool debias, int layers = 1) const {
    return Make(std::get<0>(GetParam()), graph_,
                {.fanouts = std::vector(layers, -1),
                 .layer_size = size,
                 .flat = std::get<1>(GetParam()),
                 .debias = debias});
  }

  // The rows of nodes 0 and 1, with columns by ordinal.
  Dense Draw(const Sampler& sampler, int step) const {
    const Block block =
        std::move(sampler.Sample(graph_.NodesAt({0, 1}), {RandomKey{5}.With(step)})[0]);
    const Dense drawn = ToDense(AggregationMatrix(block, AggregationRule::kSymmetric));
    Dense whole(2, std::vector<double>(kNodes));
    for (int j = 0; const int64_t node : graph_.OrdinalsOf(block.nodes)) {
      for (int row = 0; row < 2; ++row) whole[row][node] = drawn[row][j];
      ++j;
    }
    return whole;
  }

  std::vector<Edge> edges_ = {{2, 0}, {3, 0}, {4, 0}, {4, 1}, {5, 1}, {0, 1},
                              {2, 6}, {2, 7}, {2, 8}, {6, 3}, {7, 3}, {8, 3}};
  TestGraph graph_{kNodes, edges_, 2};
  Dense matrix_{kNodes, std::vector<double>(kNodes)};
};

TEST_P(LayerWise, OneColumnIsDrawnByItsScoreAndWeighedByTheInverse) {
  constexpr int kDraws = 4000;
  std::map<int, double> expected;
  double total = 0;
  for (int j = 0; j < 6; ++j) {
    for (int i = 0; i < (std::get<0>(GetParam()) == "ladies" ? 2 : kNodes); ++i)
      expected[j] += matrix_[i][j] * matrix_[i][j];
    total += expected[j] = std::get<1>(GetParam()) ? std::sqrt(expected[j]) : expected[j];
  }
  for (auto& [column, count] : expected) count *= kDraws / total;
  const auto sampler = Of(1, false);
  std::map<int, int> counts;
  for (int step = 0; step < kDraws; ++step) {
    const Dense drawn = Draw(*sampler, step);
    for (int j = 0; j < kNodes; ++j) {
      if (drawn[0][j] + drawn[1][j] == 0) continue;
      ++counts[j];
      for (int i = 0; i < 2; ++i)
        ASSERT_NEAR(drawn[i][j], matrix_[i][j] * kDraws / expected.at(j), 1e-4);
    }
  }
  EXPECT_LT(ChiSquare(counts, expected), 20.5);
}

TEST_P(LayerWise, DebiasedBlocksAverageToTheMatrixAndPlainOnesDoNot) {
  constexpr int kDraws = 6000;
  for (const bool debias : {true, false}) {
    const auto sampler = Of(4, debias);
    std::array<double, 2L * kNodes> sums{};
    std::array<double, 2L * kNodes> squares{};
    for (int step = 0; step < kDraws; ++step) {
      const Dense drawn = Draw(*sampler, step);
      for (int at = 0; at < 2 * kNodes; ++at) {
        const double error = drawn[at / kNodes][at % kNodes] - matrix_[at / kNodes][at % kNodes];
        sums[at] += error;
        squares[at] += error * error;
      }
    }
    double worst = 0;  // In standard errors.
    for (int at = 0; at < 2 * kNodes; ++at)
      worst = std::max(worst, std::abs(sums[at]) / std::sqrt(squares[at] + 1e-9));
    EXPECT_EQ(worst < 4, debias) << worst;
  }
}

TEST_P(LayerWise, EachLayerComputesJustTheRowsThatTheNextDrew) {
  const std::vector<Block> blocks = Of(3, true, 2)->Sample(graph_.NodesAt({0, 1}), {});
  EXPECT_EQ(blocks[1].num_sources(), 3);
  std::vector<int64_t> computed;
  for (const Ordinal ordinal : blocks[0].ordinals) computed.push_back(Index(ordinal));
  EXPECT_EQ(computed, graph_.OrdinalsOf(blocks[1].nodes));
}

INSTANTIATE_TEST_SUITE_P(All, LayerWise,
                         testing::Combine(testing::Values("fastgcn", "ladies"), testing::Bool()));

TEST(KeptBlocks, DrawsAgainOnlyWhatIsPastItsBudgetOrOfAnotherRound) {
  KeptBlocks kept(200);
  std::vector<int64_t> drawn;
  for (const int64_t round : {0, 0, 1, 1}) {
    for (int64_t step = 0; step < 3; ++step) {
      const std::vector<Block> blocks = kept.Get(round, step, [&] {
        drawn.push_back(10 * round + step);
        std::vector<Block> made(1);
        made[0].nodes = Array<NodeId>(10, NodeId{10 * round + step});
        return made;
      });
      EXPECT_EQ(Index(blocks[0].nodes[9]), 10 * round + step);
    }
  }
  EXPECT_THAT(drawn, ElementsAre(0, 1, 2, 2, 10, 11, 12, 12));
}

}  // namespace
}  // namespace mqgnn
