#include "partition/synthetic_graph.h"

#include <cmath>
#include <numbers>

#include "common/base/format.h"
#include "common/base/npy.h"
#include "common/base/random.h"
#include "common/graph/graph_info.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestCommunity = 256;
constexpr double kEdgeStaysInside = 0.85;
constexpr double kNodeHasCommunityClass = 0.95;
constexpr double kSignal = 1.5;  // The length of a class's centre; the noise is 1 per feature.

double Gaussian(RandomKey key, int64_t index) {
  return std::sqrt(-2 * std::log(1 - key.Uniform(2 * index))) *
         std::cos(2 * std::numbers::pi * key.Uniform(2 * index + 1));
}

// Every property is a function of a key, so nothing needs to be stored. Node n is member
// n / communities of community n % communities.
class Generator {
 public:
  explicit Generator(const SyntheticShape& shape)
      : shape_(shape),
        key_(RandomKey::For(Purpose::kGenerate, shape.seed)),
        communities_(std::min(shape.nodes,
                              std::max(shape.classes, CeilDiv(shape.nodes, kLargestCommunity)))) {}

  int64_t Source(int64_t edge) const { return edge % shape_.nodes; }

  int64_t Target(int64_t edge) const {
    const RandomKey key = key_.With(0).With(edge);
    const int64_t community = key.Uniform(0) < kEdgeStaysInside ? Source(edge) % communities_
                                                                : key.Below(communities_, 1);
    const int64_t members = CeilDiv(shape_.nodes - community, communities_);
    const double skewed = std::pow(key.Uniform(2), 2);  // Early members become hubs.
    return static_cast<int64_t>(skewed * static_cast<double>(members)) * communities_ + community;
  }

  int64_t Label(int64_t node) const {
    const RandomKey key = key_.With(1).With(node);
    return key.Uniform(0) < kNodeHasCommunityClass ? node % communities_ % shape_.classes
                                                   : key.Below(shape_.classes, 1);
  }

  float Feature(int64_t node, int64_t column) const {
    const double sign = key_.With(2).With(Label(node)).Uniform(column) < 0.5 ? -1 : 1;
    return static_cast<float>(sign * kSignal / std::sqrt(shape_.features) +
                              Gaussian(key_.With(3).With(node), column));
  }

  Permutation SplitOrder() const { return {shape_.nodes, key_.With(4)}; }

 private:
  SyntheticShape shape_;
  RandomKey key_;
  int64_t communities_;
};

// Writes `value(row, column)` for a matrix, or `value(row, 0)` for a vector.
template <class Value>
void WriteArray(const Path& file, const std::vector<int64_t>& shape, Value value) {
  NpyWriter writer(file, DType::Of<decltype(value(0, 0))>(), shape);
  const int64_t columns = shape.size() == 2 ? shape[1] : 1;
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const std::array element = {value(row, column)};
      writer.Append(element);
    }
  }
  writer.Finish();
}

}  // namespace

void WriteSyntheticGraph(const SyntheticShape& shape, const Path& folder) {
  const Generator graph(shape);
  MakeFolders(folder);
  WriteArray(folder / "edge_index.npy", {2, shape.edges()}, [&](int64_t side, int64_t edge) {
    return side == 0 ? graph.Source(edge) : graph.Target(edge);
  });
  WriteArray(folder / "features.npy", {shape.nodes, shape.features},
             [&](int64_t node, int64_t column) { return graph.Feature(node, column); });
  WriteArray(folder / "labels.npy", {shape.nodes},
             [&](int64_t node, int64_t) { return graph.Label(node); });

  const int64_t train = std::llround(shape.train_share * static_cast<double>(shape.nodes));
  const std::array<int64_t, 4> bounds = {0, train, (train + shape.nodes) / 2, shape.nodes};
  const Permutation order = graph.SplitOrder();
  for (size_t split = 0; split < kSplitNames.size(); ++split) {
    WriteArray(folder / Format("{}_idx.npy", kSplitNames[split]),
               {bounds[split + 1] - bounds[split]},
               [&](int64_t i, int64_t) { return order(bounds[split] + i); });
  }
}

}  // namespace mqgnn
