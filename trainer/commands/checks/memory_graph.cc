#include "trainer/commands/checks/memory_graph.h"

#include "common/graph/mapped_part.h"

namespace mqgnn {
namespace {

constexpr int64_t kHubFactor = 40;

struct Arrays {
  std::vector<Ordinal> ordinals;
  std::vector<int64_t> offsets = {0};
  std::vector<uint32_t> sources;
  std::vector<uint16_t> types;
  std::vector<float> weights;
  std::vector<float> edge_features;
  std::vector<float> features;
  std::vector<Float16> halves;
  std::vector<int32_t> labels;
  std::vector<NodeId> items;
  std::vector<int64_t> indices;
};

void AddNode(const MemoryGraphShape& shape, int64_t node, Arrays& arrays) {
  const RandomKey key = RandomKey::For(Purpose::kGenerate, 0).With(node);
  const auto skewed = [&](int64_t counter, int64_t bound) {
    const double uniform = key.Uniform(counter);
    return static_cast<int64_t>(uniform * uniform * static_cast<double>(bound));
  };
  int64_t degree = node % 17 == 0 ? 0 : 1 + skewed(-1, 3 * shape.mean_degree);
  if (node == 1) degree = kHubFactor * shape.mean_degree;
  for (int64_t e = 0; e < degree; ++e) {
    arrays.sources.push_back(skewed(e, shape.nodes));
    if (shape.relations > 1) arrays.types.push_back(e * shape.relations / degree);
    if (shape.weighted) arrays.weights.push_back(static_cast<float>(key.With(0).Below(5, e)) / 3);
    for (int64_t c = 0; c < shape.edge_features; ++c)
      arrays.edge_features.push_back(static_cast<float>(2 * key.With(1 + c).Uniform(e) - 1));
  }
  arrays.offsets.push_back(std::ssize(arrays.sources));
  arrays.ordinals.push_back(Ordinal{shape.nodes - 1 - node});
  arrays.labels.push_back(static_cast<int32_t>(node % shape.classes));
  for (int64_t c = 0; c < shape.features; ++c) {
    const double signal = c % shape.classes == node % shape.classes ? 1 : 0;
    arrays.features.push_back(static_cast<float>(signal + 2 * key.Uniform(degree + c) - 1));
  }
  arrays.items.push_back(NodeId{shape.nodes - 1 - node});
  arrays.indices.push_back(node);
}

}  // namespace

MemoryGraph::MemoryGraph(const MemoryGraphShape& shape) {
  const auto arrays = std::make_shared<Arrays>();
  arrays->features.reserve(shape.nodes * shape.features);
  for (int64_t node = 0; node < shape.nodes; ++node) AddNode(shape, node, *arrays);
  if (shape.halves)
    std::ranges::transform(arrays->features, std::back_inserter(arrays->halves), NarrowWidened);
  info_ = {.directed = true,
           .columns = {{.name = std::string(kFeatureColumn),
                        .dtype = shape.halves ? kFloat16Type : DType::Of<float>(),
                        .width = shape.features},
                       {.name = std::string(kLabelColumn),
                        .dtype = DType::Of<int32_t>(),
                        .categories = std::vector<std::string>(shape.classes)}},
           .parts = {{.nodes = shape.nodes,
                      .edges = std::ssize(arrays->sources),
                      .items = {shape.nodes}}},
           .edge_types = std::vector<EdgeType>(shape.relations),
           .weighted = shape.weighted};
  StoredPart part{.ids = {0, shape.nodes},
                  .ordinals = arrays->ordinals,
                  .offsets = arrays->offsets,
                  .slots = arrays->sources.data(),
                  .edge_types = arrays->types,
                  .edge_weights = arrays->weights,
                  .columns = {{info_.columns[0].name,
                               {shape.halves ? std::as_bytes(std::span(arrays->halves))
                                             : std::as_bytes(std::span(arrays->features))}},
                              {info_.columns[1].name, {std::as_bytes(std::span(arrays->labels))}}},
                  .splits = {{{arrays->items, arrays->indices}}},
                  .owner = arrays};
  if (shape.edge_features > 0) {
    const Column& column = info_.edge_columns.emplace_back(std::string(kFeatureColumn),
                                                           DType::Of<float>(), shape.edge_features);
    part.edge_columns[column.name] = {std::as_bytes(std::span(arrays->edge_features)).data(),
                                      column.row_bytes()};
  }
  part_ = std::make_shared<MappedPart>(info_, std::vector{part});
}

}  // namespace mqgnn
