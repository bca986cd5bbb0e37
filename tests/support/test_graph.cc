#include "tests/support/test_graph.h"

#include <cstdlib>

#include "common/graph/mapped_part.h"
#include "partition/dataset_writer.h"

namespace mqgnn {
namespace {

Path WriteTestDataset(const InputGraph& input, int parts, const Path& folder) {
  const Adjacency edges = BuildAdjacency(input).adjacency;
  const Assignment assignment = AssignParts("hash", {.stored = edges, .parts = parts});
  WriteDataset({input, edges, assignment, parts, true, "hash"}, folder);
  return folder;
}

DistGraph MapAll(const Dataset& dataset) {
  const auto mapped = std::make_shared<MappedPart>(dataset.info(), dataset.Map(dataset.AllParts()));
  return {dataset.info(), std::vector<std::shared_ptr<Part>>(dataset.info().parts.size(), mapped)};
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

InputGraph MakeInput(int64_t nodes, std::vector<Edge> edges) {
  InputGraph input{.nodes = nodes, .feature_width = kTestFeatures, .label_names = {"a", "b", "c"}};
  input.scan_edges = [edges = std::move(edges)](const EdgeVisitor& visit) { visit(edges); };
  input.read_features = [](Vertex node, std::span<float> row) {
    for (int64_t column = 0; column < kTestFeatures; ++column)
      row[column] = TestFeature(node, column);
  };
  for (Vertex node = 0; node < nodes; ++node) {
    input.labels.push_back(static_cast<int32_t>(node % kTestClasses));
    input.splits[0].push_back(node);
  }
  return input;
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
    : dataset_(WriteTestDataset(MakeInput(nodes, edges), parts, folder_.path())),
      mapped_(MapAll(dataset_)),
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
