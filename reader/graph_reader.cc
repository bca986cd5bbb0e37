#include "reader/mqgnn/graph_reader.h"

#include "common/graph/packed_features.h"
#include "common/graph/scan.h"
#include "common/rpc/address.h"
#include "common/rpc/cluster.h"
#include "common/store/dataset.h"

namespace mqgnn {
namespace {

DistGraph OpenGraph(const std::string& graph, Seconds timeout) {
  if (IsAddress(graph)) {
    const Cluster cluster =
        ConnectCluster(graph, {timeout, ClientKeys::Read("", ""), UnpredictableId()});
    return {cluster.info, cluster.Holders()};
  }
  const Dataset dataset(graph);
  dataset.Verify(dataset.AllParts());
  return dataset.MapGraph();
}

}  // namespace

struct GraphReader::State {
  std::vector<NodeId> Find(const std::vector<int64_t>& positions) const {
    std::vector<NodeId> nodes;
    for (const int64_t at : positions) {
      if (at < 0 || at >= by_ordinal.size())
        throw InputError("node {} is outside the graph, which has {}", at,
                         FormatCount(by_ordinal.size(), "node"));
      nodes.push_back(by_ordinal[at]);
    }
    return nodes;
  }

  DistGraph graph;
  Array<NodeId> by_ordinal = NodesByOrdinal(graph);
};

GraphReader::GraphReader(const std::string& graph, double timeout_seconds)
    : state_(std::make_shared<State>(OpenGraph(graph, Seconds(timeout_seconds)))) {}

int64_t GraphReader::nodes() const { return state_->graph.info().nodes(); }
int64_t GraphReader::edges() const { return state_->graph.info().edges(); }

int64_t GraphReader::feature_width() const {
  return FindPacking(state_->graph.info()) != nullptr ? 0 : state_->graph.info().feature_width();
}

std::vector<std::string> GraphReader::Ids(const std::vector<int64_t>& nodes) const {
  return state_->graph.UserIds(state_->Find(nodes));
}

GraphReader::InEdges GraphReader::Neighbors(const std::vector<int64_t>& nodes, int fanout,
                                            int64_t seed) const {
  const DistGraph& graph = state_->graph;
  const auto drawn =
      graph.Sample(state_->Find(nodes), {.fanout = std::max(fanout, kAllNeighbors),
                                         .key = RandomKey::For(Purpose::kEvaluation, seed)});
  const Rows ordinals = graph.Read(drawn.sources, kOrdinalColumn);
  const std::span<const int64_t> sources = ordinals.As<int64_t>();
  return {{drawn.offsets.begin(), drawn.offsets.end()}, {sources.begin(), sources.end()}};
}

std::vector<float> GraphReader::Features(const std::vector<int64_t>& nodes) const {
  const int64_t width = feature_width();
  if (width == 0) throw InputError("the dataset has no plain features that all nodes share");
  const FeatureRows rows = state_->graph.LocateFeatures(state_->Find(nodes));
  std::vector<float> values;
  values.reserve(nodes.size() * width);
  for (const float* row : rows.addresses) values.insert(values.end(), row, row + width);
  return values;
}

}  // namespace mqgnn
