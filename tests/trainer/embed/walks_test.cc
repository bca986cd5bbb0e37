#include <map>
#include <set>

#include "common/graph/mapped_part.h"
#include "tests/support/test_graph.h"
#include "trainer/embed/similarity.h"
#include "trainer/embed/walk_graph.h"
#include "trainer/embed/walk_plan.h"

namespace mqgnn {
namespace {

struct TypedEdge {
  uint32_t target;
  uint16_t type;
  uint32_t source;
  float weight = 1;

  auto operator<=>(const TypedEdge&) const = default;
};

// One part, in which a node's id is its ordinal.
DistGraph GraphOf(int64_t nodes, std::vector<TypedEdge> edges, GraphInfo info = {}) {
  struct Arrays {
    std::vector<Ordinal> ordinals;
    std::vector<int64_t> offsets = {0};
    std::vector<uint32_t> sources;
    std::vector<uint16_t> types;
    std::vector<float> weights;
  };
  const auto arrays = std::make_shared<Arrays>();
  std::ranges::sort(edges);
  for (int64_t node = 0; node < nodes; ++node) {
    arrays->ordinals.push_back(Ordinal{node});
    arrays->offsets.push_back(arrays->offsets.back() +
                              std::ranges::count(edges, node, &TypedEdge::target));
  }
  for (const TypedEdge& edge : edges) {
    arrays->sources.push_back(edge.source);
    arrays->types.push_back(edge.type);
    arrays->weights.push_back(edge.weight);
  }
  info.parts.resize(1);
  info.parts[0].nodes = nodes;
  const StoredPart part{.ids = {0, nodes},
                        .ordinals = arrays->ordinals,
                        .offsets = arrays->offsets,
                        .slots = arrays->sources.data(),
                        .edge_types = arrays->types,
                        .edge_weights = arrays->weights,
                        .owner = arrays};
  return {info, {std::make_shared<MappedPart>(info, std::vector{part})}};
}

std::vector<TypedEdge> BothWays(std::vector<TypedEdge> edges) {
  for (size_t i = 0, count = edges.size(); i < count; ++i)
    edges.push_back({edges[i].source, edges[i].type, edges[i].target, edges[i].weight});
  return edges;
}

// As ordinals, without what a walk did not reach.
using Trail = std::vector<int64_t>;
std::vector<Trail> TrailsOf(const DistGraph& graph, const WalkRules& rules,
                            std::span<const int32_t> types, const std::vector<WalkStart>& starts) {
  Executor host(HostStream());
  const Walks walks = WalkGraph(graph).Walk(host, rules, types, starts);
  std::vector<Trail> trails(starts.size());
  for (int64_t i = 0; i < walks.nodes.size(); ++i) {
    if (walks.nodes[i] != kNoKey)
      trails[i / rules.length].push_back(Index(OrdinalIn(walks.nodes[i])));
  }
  return trails;
}

std::vector<Trail> TrailsFrom(const DistGraph& graph, NodeId start, const WalkRules& rules,
                              int64_t count, int32_t type = kAllTypes) {
  std::vector<WalkStart> starts(count);
  for (int64_t i = 0; i < count; ++i) starts[i] = {start, RandomKey{1}.With(i)};
  return TrailsOf(graph, rules, {&type, 1}, starts);
}

// Each trail's count is within 4.5 standard deviations, and no other trail occurs.
void ExpectChances(const std::vector<Trail>& trails, std::map<Trail, double> chances) {
  std::map<Trail, double> counts;
  for (const Trail& trail : trails) chances.try_emplace(trail, 0), ++counts[trail];
  const auto total = static_cast<double>(trails.size());
  for (const auto& [trail, chance] : chances)
    EXPECT_NEAR(counts[trail], total * chance, 4.5 * std::sqrt(total * chance * (1 - chance)))
        << testing::PrintToString(trail);
}

const std::vector<TypedEdge>& Kite() {
  static const std::vector<TypedEdge> edges = BothWays(
      {{0, 0, 1, 1}, {0, 0, 2, 3}, {1, 0, 2, 2}, {1, 0, 3, 0.5}, {2, 0, 3, 1}, {1, 0, 4, 4}});
  return edges;
}

// Of all trails of four nodes from node 0, by node2vec's definition.
std::map<Trail, double> KiteChances(bool weighted, double p, double q) {
  std::map<Trail, double> trails = {{{0}, 1}};
  for (int step = 0; step < 3; ++step) {
    for (const auto& [trail, chance] : std::exchange(trails, {})) {
      const int64_t before = step == 0 ? -1 : trail[step - 1];
      std::map<int64_t, double> shares;
      double total = 0;
      for (const TypedEdge& edge : Kite()) {
        const bool near = std::ranges::any_of(Kite(), [&](const TypedEdge& other) {
          return other.target == before && other.source == edge.source;
        });
        const double bias = edge.source == before ? 1 / p : near ? 1 : 1 / q;
        if (edge.target == trail.back())
          total += shares[edge.source] = (weighted ? edge.weight : 1) * bias;
      }
      for (const auto& [next, share] : shares) {
        Trail longer = trail;
        longer.push_back(next);
        trails[longer] = chance * share / total;
      }
    }
  }
  return trails;
}

TEST(Walks, TransitionsHaveTheirExactProbabilities) {
  const DistGraph graph = GraphOf(5, Kite());
  for (const bool weighted : {false, true}) {
    for (const auto [p, q] : {std::pair(1.F, 1.F), {4.F, 0.25F}, {0.5F, 3.F}}) {
      const float most = std::max({1 / p, 1.F, 1 / q});
      const WalkRules rules{nullptr, 4, weighted, 1 / p / most, 1 / most, 1 / q / most, !weighted};
      ExpectChances(TrailsFrom(graph, NodeId{0}, rules, 40'000), KiteChances(weighted, p, q));
    }
  }
}

TEST(Walks, AHubDrawsByWeightWithinOneTypeAndNeverAWeightOfZero) {
  std::vector<TypedEdge> edges = {{0, 0, 1, 1e6}, {0, 0, 2, 0}};
  std::map<Trail, double> chances;
  for (uint32_t node = 2; node < 152; ++node) {
    const auto weight = static_cast<float>(node % 5);
    edges.insert(edges.end(), {{1, 0, node, 9}, {1, 1, node, weight}, {1, 2, node, 0}});
    chances[{1, node}] = weight / 300;
  }
  const DistGraph graph = GraphOf(152, edges);
  ExpectChances(TrailsFrom(graph, NodeId{1}, {.length = 2, .by_weight = true}, 60'000, 1), chances);
  ExpectChances(TrailsFrom(graph, NodeId{1}, {.length = 2, .by_weight = true}, 10, 2), {{{1}, 1}});
  edges.push_back({1, 2, 0, -1});
  EXPECT_THROW(TrailsFrom(GraphOf(152, edges), NodeId{1}, {.length = 2, .by_weight = true}, 10, 1),
               InputError);
}

TEST(Walks, TheLikelyNodesAtAHubKeepTheirChancesAndTakeFewDraws) {
  constexpr uint32_t kLeaves = 5000;
  std::vector<TypedEdge> edges = {{1, 0, 2, 1}};
  for (uint32_t leaf = 1; leaf <= kLeaves; ++leaf) edges.push_back({0, 0, leaf, 1});
  const DistGraph graph = GraphOf(kLeaves + 1, BothWays(edges));
  const int32_t any_type = -1;
  const WalkRules rules{&any_type, 3, false, 1, 0.5F, 1e-4F, true};
  std::array<double, 3> ends{};  // Back at node 1, at its neighbour 2, and elsewhere.
  double queries = 0;
  constexpr int kWalks = 20'000;
  for (int walk = 0; walk < kWalks; ++walk) {
    std::array<Key, 3> nodes{};
    std::array<uint32_t, 3> degrees{};
    Walker walker(rules, {NodeId{1}, RandomKey().With(walk)}, nodes.data(), degrees.data());
    for (; !walker.done(); ++queries) walker.Take(graph.Ask(std::array{walker.Query()}).answers[0]);
    if (NodeIn(nodes[1]) == NodeId{0}) ++ends[std::min<int64_t>(Index(NodeIn(nodes[2])) - 1, 2)];
  }
  const double through_hub = ends[0] + ends[1] + ends[2];
  EXPECT_NEAR(ends[0] / through_hub, 0.5, 0.02);
  EXPECT_NEAR(ends[1] / through_hub, 0.25, 0.02);
  EXPECT_LT(queries / kWalks, 10);
}

TEST(Walks, DoNotDependOnTheParts) {
  const auto trails = [](int parts) {
    const TestGraph graph(300, RandomEdges(300, 2000, 1), parts);
    return TrailsFrom(graph.mapped(), graph.NodesAt({7})[0], {nullptr, 12, false, 0.2F, 1, 0.5F},
                      200);
  };
  EXPECT_EQ(trails(1), trails(4));
}

// Users 0 to 2, items 3 to 5, and tags 6 and 7. User 2 and item 5 have no u2i edge; item 4 no tag.
DistGraph Shop() {
  const GraphInfo info{
      .parts = {{.nodes_by_type = {3, 3, 2}}},
      .node_types = {"u", "i", "t"},
      .edge_types = {
          {"u2click2i", 0, 1}, {"rev_u2click2i", 1, 0}, {"u-u", 0, 0}, {"t2i", 2, 1, true}}};
  std::vector<TypedEdge> edges = BothWays({{0, 2, 1}, {1, 2, 2}});
  for (const auto [user, item] : {std::pair(0U, 3U), {0U, 4U}, {1U, 3U}})
    edges.insert(edges.end(), {{item, 0, user}, {user, 1, item}});
  edges.insert(edges.end(), {{3, 3, 6}, {5, 3, 7}});
  return GraphOf(8, edges, info);
}

std::set<std::string> TypesAlong(const std::string& metapaths) {
  const DistGraph graph = Shop();
  std::vector<NodeId> nodes(8);
  for (int64_t i = 0; i < 8; ++i) nodes[i] = NodeId{i};
  const WalkPlan plan(ParseMetapaths(graph.info(), metapaths), nodes, {50, 1000});
  std::set<std::string> seen;
  for (const Trail& trail :
       TrailsOf(graph, {.length = 6}, plan.types(), plan.Starts(0, {0, plan.WalksOf(0)}))) {
    std::string types;
    for (const int64_t node : trail) types += "uit"[node / 3];
    seen.insert(types);
  }
  return seen;
}

TEST(Metapaths, KeepTheirTypesAndEndWhereThereIsNoWayOn) {
  using testing::UnorderedElementsAre;
  EXPECT_THAT(TypesAlong("u2click2i-i2click2u"), UnorderedElementsAre("uiuiui", "u"));
  EXPECT_THAT(TypesAlong("u-u-u2click2i-rev_u2click2i"),
              UnorderedElementsAre("uuiuui", "uuiuu", "uu"));
  EXPECT_THAT(TypesAlong("u2click2i-i2t; u-u"), UnorderedElementsAre("uit", "ui", "u", "uuuuuu"));
  EXPECT_THAT(TypesAlong("t2i"), UnorderedElementsAre("it", "i"));
  EXPECT_THAT(TypesAlong(""), UnorderedElementsAre("uiuiui", "uuuuuu", "it", "u", "i"));
}

TEST(Metapaths, ErrorsNameTheStep) {
  EXPECT_THAT([] { TypesAlong("u2click2i-i2x"); },
              FailsWith<InputError>("no known edge type at \"i2x\"; the dataset has u2click2i,"));
  EXPECT_THAT([] { TypesAlong("u2click2i-u-u"); },
              FailsWith<InputError>("ends at i, but the next starts at u"));
  EXPECT_THAT([] { TypesAlong("t2i-i2t"); },
              FailsWith<InputError>("both along and against directed edges"));
}

TEST(WalkPlan, AnEpochStartsAtEveryNodeEquallyOften) {
  const TestGraph graph(50, {}, 3);
  const std::vector<NodeId> nodes = graph.AllNodes();
  const WalkPlan plan({AnyPath(graph.mapped().info())}, nodes, {3, 16});
  ASSERT_EQ(plan.steps_per_epoch(), 10);
  std::map<NodeId, std::set<uint64_t>> keys;
  for (int64_t step = 10; step < 20; ++step) {
    for (const WalkStart& start : plan.Starts(step, {0, plan.WalksOf(step)}))
      keys[start.node].insert(start.key.value);
  }
  for (const NodeId node : nodes) EXPECT_EQ(keys[node].size(), 3);
}

TEST(StructuralSimilarity, JoinsTheHubsOfStarsThatDoNotTouch) {
  std::vector<TypedEdge> edges;
  for (uint32_t node = 0; node < 300; ++node) {
    if (node % 10 > 0) edges.push_back({node, 0, node / 10 * 10});
  }
  const DistGraph similar = StructuralSimilarity(GraphOf(300, BothWays(edges)), INT64_MAX);
  std::map<bool, int> ends;
  for (const Trail& trail : TrailsFrom(similar, NodeId{0}, {.length = 5, .by_weight = true}, 1000))
    ++ends[trail[4] % 10 == 0];
  EXPECT_GT(ends[true], 900);  // A tenth of the nodes are hubs.
  EXPECT_THAT([&] { StructuralSimilarity(similar, 1000); },
              FailsWith<InputError>("struc2vec needs"));
}

}  // namespace
}  // namespace mqgnn
