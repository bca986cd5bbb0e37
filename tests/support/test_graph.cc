#include "tests/support/test_graph.h"

#include <cstdlib>

#include "partition/dataset_writer.h"
#include "partition/edge_sorter.h"

namespace mqgnn {
namespace {

template <class T>
NodeColumn ColumnOf(Column column, const std::vector<T>& values) {
  column.dtype = DType::Of<T>();
  const Range rows{.end = std::ssize(values) / column.width};
  return {column,
          [=](const RowVisitor& visit) { visit({rows, std::as_bytes(std::span(values))}); }};
}

Path WriteTestDataset(int64_t nodes, const std::vector<Edge>& list, int parts, const Path& folder) {
  std::vector<int64_t> ids;
  std::vector<float> features;
  std::vector<int32_t> labels;
  for (int64_t node = 0; node < nodes; ++node) {
    ids.push_back(node);
    for (int64_t column = 0; column < kTestFeatures; ++column)
      features.push_back(TestFeature(node, column));
    labels.push_back(static_cast<int32_t>(node % kTestClasses));
  }
  const InputGraph input{
      .info = {.directed = true},
      .nodes = nodes,
      .columns = {ColumnOf({.name = "id"}, ids),
                  ColumnOf({.name = "features", .width = kTestFeatures}, features),
                  ColumnOf({.name = "label", .categories = {"a", "b", "c"}}, labels)},
      .edges = {SetOf(list)},
      .splits = std::vector<int8_t>(nodes, static_cast<int8_t>(Split::kTrain))};
  const Workspace workspace{.folder = folder};
  const Adjacency edges = SortEdges(input.edges, {.nodes = nodes}, workspace).adjacency;
  const Assignment assignment =
      AssignParts("hash", {.stored = edges, .parts = parts, .workspace = workspace});
  WriteDataset({input, edges, assignment, parts, "hash"}, folder, workspace);
  return folder;
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "mqgnn-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("mkdtemp: {}", LastSystemError());
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

float TestFeature(int64_t node, int64_t column) {
  return static_cast<float>(2 * RandomKey{1}.With(node).Uniform(column) - 1);
}

EdgeSet SetOf(const std::vector<Edge>& edges, const std::vector<float>& weights) {
  return {.scan = [=](const EdgeVisitor& visit) { visit(edges, weights); },
          .count = std::ssize(edges),
          .weighted = !weights.empty()};
}

std::vector<Edge> RandomEdges(int64_t nodes, int64_t count, int64_t seed) {
  const RandomKey key = RandomKey{2}.With(seed);
  std::vector<Edge> edges(count);
  for (int64_t i = 0; i < count; ++i) {
    edges[i] = {static_cast<Vertex>(key.Below(nodes, 2 * i)),
                static_cast<Vertex>(key.Below(nodes, 2 * i + 1))};
  }
  return edges;
}

std::vector<float> RandomValues(int64_t count, int64_t seed) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = TestFeature(-1 - seed, i);
  return values;
}

TestGraph::TestGraph(int64_t nodes, const std::vector<Edge>& edges, int parts)
    : dataset_(WriteTestDataset(nodes, edges, parts, folder_.path())),
      mapped_(dataset_.MapGraph()),
      by_ordinal_(nodes) {
  for (const StoredPart& part : dataset_.Map(dataset_.AllParts())) {
    for (int64_t slot = 0; slot < part.ids.size(); ++slot) {
      by_ordinal_[Index(part.ordinals[slot])] = part.NodeAt(slot);
    }
  }
}

std::vector<NodeId> TestGraph::NodesAt(const std::vector<int64_t>& ordinals) const {
  std::vector<NodeId> nodes(ordinals.size());
  std::ranges::transform(ordinals, nodes.begin(), [&](int64_t at) { return by_ordinal_[at]; });
  return nodes;
}

std::vector<int64_t> TestGraph::OrdinalsOf(std::span<const NodeId> nodes) const {
  const Rows rows = mapped_.Read(nodes, kOrdinalColumn);
  return {rows.As<int64_t>().begin(), rows.As<int64_t>().end()};
}

}  // namespace mqgnn
