#include "partition/synthetic_graph.h"

#include <cmath>
#include <numbers>

#include "common/base/array.h"
#include "common/base/format.h"
#include "common/base/npy.h"
#include "common/base/parallel.h"
#include "common/base/random.h"
#include "common/graph/graph_info.h"

namespace mqgnn {
namespace {

constexpr double kEdgeStaysInside = 0.85;

struct Character {
  int64_t largest_community;
  double own_class;  // The share of nodes that have their community's class.
  double signal;     // The length of a class's centre; the noise is 1 per feature.
  double skew;       // A member is drawn at this power of a uniform number.
};
constexpr Character kEasy{.largest_community = 256, .own_class = 0.95, .signal = 1.5, .skew = 2};
// Its degrees fall off as a Pareto law of index 1.8.
constexpr Character kHard{.largest_community = 400, .own_class = 0.85, .signal = 1.2, .skew = 2.25};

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
        character_(shape.hard ? kHard : kEasy),
        key_(RandomKey::For(Purpose::kGenerate, shape.seed)),
        communities_(std::min(
            shape.nodes,
            std::max(shape.classes, CeilDiv(shape.nodes, character_.largest_community)))) {}

  int64_t Source(int64_t edge) const {
    return shape_.hard ? Member(edge % communities_, key_.With(0).With(edge).Uniform(3))
                       : edge % shape_.nodes;
  }

  int64_t Target(int64_t edge) const {
    const RandomKey key = key_.With(0).With(edge);
    const int64_t community = key.Uniform(0) < kEdgeStaysInside ? Source(edge) % communities_
                                                                : key.Below(communities_, 1);
    return Member(community, key.Uniform(2));
  }

  int64_t Label(int64_t node) const {
    const RandomKey key = key_.With(1).With(node);
    return key.Uniform(0) < character_.own_class ? node % communities_ % shape_.classes
                                                 : key.Below(shape_.classes, 1);
  }

  float Feature(int64_t node, int64_t column) const {
    const double sign = key_.With(2).With(Label(node)).Uniform(column) < 0.5 ? -1 : 1;
    return static_cast<float>(sign * character_.signal / std::sqrt(shape_.features) +
                              Gaussian(key_.With(3).With(node), column));
  }

  Permutation SplitOrder() const { return {shape_.nodes, key_.With(4)}; }

 private:
  // Early members become hubs. In a hard graph each community starts elsewhere, so that the hubs do
  // not lie side by side in memory.
  int64_t Member(int64_t community, double uniform) const {
    const int64_t members = CeilDiv(shape_.nodes - community, communities_);
    const auto drawn =
        static_cast<int64_t>(std::pow(uniform, character_.skew) * static_cast<double>(members));
    const int64_t first = shape_.hard ? key_.With(5).Below(members, community) : 0;
    return (first + drawn) % members * communities_ + community;
  }

  SyntheticShape shape_;
  Character character_;
  RandomKey key_;
  int64_t communities_;
};

// Writes `value(row, column)` for a matrix, or `value(row, 0)` for a vector.
template <class Value>
void WriteArray(const Path& file, const std::vector<int64_t>& shape, Value value) {
  using Element = decltype(value(0, 0));
  NpyWriter writer(file, DType::Of<Element>(), shape);
  const int64_t columns = shape.size() == 2 ? shape[1] : 1;
  constexpr int64_t kAtOnce = 1 << 20;
  for (int64_t first = 0; first < shape[0] * columns; first += kAtOnce) {
    Array<Element> elements(std::min(kAtOnce, shape[0] * columns - first));
    ParallelFor(elements.size(), 1 << 14, [&](Range piece) {
      for (int64_t i = piece.begin; i < piece.end; ++i) {
        elements[i] = value((first + i) / columns, (first + i) % columns);
      }
    });
    writer.Append(elements.span());
  }
  writer.Finish();
}

}  // namespace

const std::map<std::string, SyntheticShape>& NamedShapes() {
  static const std::map<std::string, SyntheticShape> shapes = {
      {"arxiv-like", {169'343, 16, 128, 40, 0.54, 0, true}},
      {"products-like", {612'257, 58, 100, 47, 0.08, 0, true}},
      {"reddit-like", {232'965, 116, 602, 41, 0.66, 0, true}}};
  return shapes;
}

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
  const int64_t half = (shape.nodes - train) / 2;
  const int64_t valid = shape.hard ? std::min(half, CeilDiv(shape.nodes, 50)) : half;
  const std::array<int64_t, 4> bounds = {0, train, train + valid, shape.nodes};
  const Permutation order = graph.SplitOrder();
  for (size_t split = 0; split < kSplitNames.size(); ++split) {
    WriteArray(folder / Format("{}_idx.npy", kSplitNames[split]),
               {bounds[split + 1] - bounds[split]},
               [&](int64_t i, int64_t) { return order(bounds[split] + i); });
  }
}

}  // namespace mqgnn
