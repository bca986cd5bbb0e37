#include "partition/readers/edge_list.h"

#include <algorithm>

namespace mqgnn {
namespace {

constexpr int64_t kEdgesAtOnce = 1 << 15;

}  // namespace

void EdgeList::Append(std::span<const Edge> edges, std::span<const float> weights) {
  if (weights_->size() > 0 ||
      std::ranges::any_of(weights, [](float weight) { return weight != 1; })) {
    while (const int64_t missing = count() - weights_->size() / 4) {
      weights_->Append(std::vector<float>(std::min(missing, kEdgesAtOnce), 1));
    }
    weights_->Append(weights);
  }
  has_weights_ |= !weights.empty();
  has_negative_weights_ |= std::ranges::any_of(weights, [](float weight) { return weight < 0; });
  edges_->Append(edges);
}

void EdgeList::Append(std::span<const SparseEntry> entries) {
  std::vector<Edge> edges;
  std::vector<float> weights;
  for (const auto& [row, column, value] : entries) {
    edges.push_back({static_cast<Vertex>(row), static_cast<Vertex>(column)});
    weights.push_back(value);
  }
  Append(edges, weights);
}

void EdgeList::DropWeights(const Path& folder) {
  weights_ = std::make_shared<Spool>(folder);
  has_weights_ = has_negative_weights_ = false;
}

FeatureBlock EdgeList::WeightsAsBlock() const {
  const auto read = [weights = weights_](Range rows, float* out) {
    std::fill_n(out, rows.size(), 1.0F);
    if (weights->size() > 0) weights->Read(rows.begin, std::span(out, rows.size()));
  };
  return {.origin = "the weights",
          .rows = count(),
          .width = 1,
          .names = {values.weight_name},
          .read = read,
          .from_table = true};
}

Edge EdgeList::At(int64_t row) const {
  Edge edge{};
  edges_->Read(row, std::span(&edge, 1));
  return edge;
}

EdgeSet EdgeList::AsSet(Edge first) const {
  const auto scan = [list = *this, first](const EdgeVisitor& visit) {
    std::vector<Edge> edges;
    std::vector<float> weights;
    for (int64_t done = 0; done < list.count(); done += kEdgesAtOnce) {
      edges.resize(std::min(kEdgesAtOnce, list.count() - done));
      weights.resize(list.weights_->size() > 0 ? edges.size() : 0);
      list.edges_->Read<Edge>(done, edges);
      list.weights_->Read<float>(done, weights);
      for (Edge& edge : edges) edge = {first.source + edge.source, first.target + edge.target};
      visit(edges, weights);
    }
  };
  return {.scan = scan, .count = count(), .weighted = weights_->size() > 0};
}

}  // namespace mqgnn
