#include "common/base/chunks.h"
#include "common/base/kinds.h"
#include "common/graph/node_types.h"
#include "trainer/commands/checks/check.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/data/row_source.h"

namespace mqgnn {
namespace {

// Compares arrays of a GPU with the host's, bit for bit.
struct Comparison {
  void operator()(const char* what, const auto& found, const auto& expected) const {
    RequireEqual(what, Download(stream, found.span()), expected);
  }

  void Matrices(const char* what, const Aggregation& found, const Aggregation& expected) const {
    for (const auto matrix : {&Aggregation::forward, &Aggregation::backward}) {
      RequireEqual(what, std::array{(found.*matrix).columns},
                   std::array{(expected.*matrix).columns});
      (*this)(what, (found.*matrix).offsets, (expected.*matrix).offsets);
      (*this)(what, (found.*matrix).entries, (expected.*matrix).entries);
    }
  }

  void Groups(const char* what, const RowGroups& found, const RowGroups& expected) const {
    Matrices(what, found.picks, expected.picks);
    if (found.groups != expected.groups) throw Mismatch("{} are grouped otherwise", what);
  }

  void Edges(const LayerEdges& found, const LayerEdges& expected) const {
    Matrices("the matrix", found, expected);
    Matrices("the own rows", found.selves, expected.selves);
    Groups("the pairs", found.pairs, expected.pairs);
    Groups("the types", found.types, expected.types);
    Groups("the sources", found.sources, expected.sources);
  }

  void Blocks(const Block& found, const Block& expected) const {
    (*this)("the nodes", found.nodes, expected.nodes);
    (*this)("the ordinals", found.ordinals, expected.ordinals);
    (*this)("the edges", found.sources, expected.sources);
    (*this)("the degrees", found.degrees, expected.degrees);
    (*this)("the sources' degrees", found.source_degrees, expected.source_degrees);
    (*this)("the weights", found.weights, expected.weights);
    (*this)("the types", found.types, expected.types);
    (*this)("the stored weights", found.edge_weights, expected.edge_weights);
  }

  Stream& stream;
};

struct Case {
  const char* sampler;
  SamplerOptions options;
  LayerShape shape;
};

// With the hub, and with only nodes that have no edges; each with and without hidden edges.
void CheckDraws(Stream& stream, const DistGraph& graph, const Case& given, int64_t memory) {
  const Comparison same{stream};
  const auto sampler =
      KindNamed(SamplerKinds(), given.sampler, "sampler").make(graph, given.options);
  const std::optional<DeviceEdges> edges = DeviceEdges::Place(stream, graph, memory);
  if (!edges) return;  // This GPU cannot read pinned files, and then the host draws.
  const std::vector shapes(given.options.fanouts.size(), given.shape);
  BatchBuffer buffer(stream);
  for (const std::vector<int64_t>& ids : {std::vector<int64_t>{5, 1, 17, 399, 0, 77}, {34, 0}}) {
    std::vector<NodeId> seeds(ids.size());
    std::ranges::transform(ids, seeds.begin(), [](int64_t id) { return NodeId{id}; });
    for (const HiddenEdges& hidden : {HiddenEdges(), HiddenEdges{{3}, 7, {5, 1}, {0, 0}, {2}}}) {
      const BatchKeys keys{{11}, {12}, hidden};
      const std::vector<Block> expected = sampler->Sample(seeds, keys);
      const std::vector<Block> found =
          edges->Sample(buffer, {*sampler, static_cast<int>(shapes.size())}, seeds, keys);
      const std::vector<LayerEdges> ours = PlanAggregations(expected, shapes);
      const std::vector<LayerEdges> theirs = PlanAggregations(found, shapes, true, &buffer);
      for (size_t layer = 0; layer < expected.size(); ++layer) {
        same.Blocks(found[layer], expected[layer]);
        same.Edges(theirs[layer], ours[layer]);
      }
    }
  }
}

LayerShape WithRelations(const GraphInfo& graph, bool attends) {
  LayerShape shape{.rule = attends ? AggregationRule::kSelfPlusSum : AggregationRule::kMean,
                   .relations = {.most_of_a_type = std::ssize(graph.edge_types),
                                 .every_pair = attends,
                                 .spreads = attends,
                                 .own_entries = attends}};
  for (const EdgeType& type : graph.edge_types)
    shape.relations.targets.push_back(OrdinalsOfType(graph, type.target));
  return shape;
}

// A third of the rows are cached, and the others are read where they lie.
void CheckRows(Stream& stream, bool halves) {
  const DistGraph graph = MakeMemoryGraph({.halves = halves});
  DeviceGraph device(stream);
  device.cache = DeviceCache(stream, graph, NodesIn(Range{100, 230}));
  device.cache.IndexAll(stream, graph);
  const RowSource source(graph, {}, {.device = &device});
  if (!source.FindsOnDevice()) return;  // As above.
  std::vector<NodeId> nodes(500);
  for (int64_t i = 0; NodeId& node : nodes) node = NodeId{RandomKey{1}.Below(400, i++)};
  std::vector<float> expected(graph.CountFeatureValues(nodes));
  graph.CopyFeatures(nodes, expected.data());
  BatchBuffer buffer(stream);
  Array<float> found = buffer.Take<float>(std::ssize(expected));
  GatherRows(buffer, source.Find(buffer, buffer.Send<NodeId>(nodes)).types[0].view(),
             std::ssize(nodes), found.data());
  Comparison{stream}("the rows", found, expected);
}

}  // namespace

Checks GpuSamplingChecks(Stream& stream) {
  using enum AggregationRule;
  const MemoryGraph graph({.relations = 3, .weighted = true});
  const auto draws = [&](std::string name, std::vector<Case> cases, int64_t memory = INT64_MAX) {
    return Check{std::move(name), [&stream, graph, memory, cases = std::move(cases)] {
                   for (const Case& each : cases) CheckDraws(stream, graph.Open(), each, memory);
                 }};
  };
  const std::vector<std::vector<int>> by_type = {{2, 0, -1}, {3, 1, 2}};
  const GraphInfo info = graph.Open().info();
  return {
      draws("GPU uniform draws", {{"neighbor", {{5, 3, 40}}, {kSelfAndMean}},
                                  {"neighbor", {{3, 2}}, {kSelfAndSum}},
                                  {"neighbor", {{-1, 0, 2}, true}, {kSymmetric}}}),
      draws("GPU draws by weight",
            {{"neighbor", {.fanouts = {4, -1}, .by_weight = true, .edge_weights = true}},
             {"neighbor", {.fanouts = {300, 1}, .by_weight = true}, {kSelfAndSum}}}),
      draws("GPU draws with weighted sums",
            {{"neighbor", {.fanouts = {3, -1}, .weight_use = WeightUse::kSum}, {kSymmetric}},
             {"neighbor", {.fanouts = {4, 2}, .by_weight = true, .weight_use = WeightUse::kMean}},
             {"labor",
              {.fanouts = {1, 1}, .by_type = by_type, .weight_use = WeightUse::kMean},
              WithRelations(info, false)}}),
      draws("GPU LABOR and GNS",
            {{"labor", {{5, 2}}}, {"gns", {.fanouts = {5, 2}, .cache_share = 0.2}}}),
      draws("GPU draws by type",
            {{"neighbor", {.fanouts = {1, 1}, .by_type = by_type}, WithRelations(info, false)},
             {"labor", {.fanouts = {1, 1}, .by_type = by_type}, WithRelations(info, true)}}),
      draws("GPU draws from pinned edges", {{"neighbor", {.fanouts = {4, 2}, .by_weight = true}}},
            DeviceEdges::Bytes(graph.Open()) - 1),
      {"GPU rows from pinned memory", [&stream] { CheckRows(stream, false); }},
      {"GPU rows of float16", [&stream] { CheckRows(stream, true); }}};
}

}  // namespace mqgnn
