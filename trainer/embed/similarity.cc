// The paper compares the sorted degrees of each ring around two nodes by dynamic time warping,
// which takes a search of the graph from every node. Here a ring is summed up by five quantiles of
// the logarithms of those degrees, and an outer ring by the quantiles of the neighbours' own inner
// means, so each ring costs one scan. A walk picks one of the paper's layers afresh at every step,
// which makes them one graph.

#include "trainer/embed/similarity.h"

#include <cmath>
#include <numeric>

#include "common/base/parallel.h"
#include "common/graph/mapped_part.h"
#include "common/graph/node_types.h"
#include "common/graph/scan.h"

namespace mqgnn {
namespace {

constexpr int kRings = 3;
constexpr int kQuantiles = 5;

struct Surroundings {
  std::array<float, kRings + 1> means{};  // The first is of the node itself.
  std::array<std::array<float, kQuantiles>, kRings> quantiles{};
};

struct SimilarityArrays {
  std::vector<Ordinal> ordinals;
  std::vector<int64_t> offsets = {0};
  std::vector<uint32_t> sources;
  std::vector<float> weights;
};

std::vector<Surroundings> Survey(const DistGraph& graph, std::vector<Ordinal>& ordinals) {
  const Range all{0, graph.info().nodes()};
  std::vector<Surroundings> nodes(all.size());
  ScanNeighbors(graph, all, {.fanout = 0}, [&](auto some, const Neighbors& sizes) {
    ordinals.insert(ordinals.end(), sizes.ordinals.begin(), sizes.ordinals.end());
    for (int64_t i = 0; i < sizes.degrees.size(); ++i)
      nodes[Index(some[i])].means[0] = std::log1p(static_cast<float>(sizes.degrees[i]));
  });
  std::vector<float> values;
  for (int ring = 0; ring < kRings; ++ring) {
    ScanNeighbors(graph, all, {}, [&](auto some, const Neighbors& lists) {
      for (int64_t i = 0; i < lists.degrees.size(); ++i) {
        values.clear();
        for (int64_t edge = lists.offsets[i]; edge < lists.offsets[i + 1]; ++edge)
          values.push_back(nodes[Index(lists.sources[edge])].means[ring]);
        if (values.empty()) continue;
        std::ranges::sort(values);
        Surroundings& own = nodes[Index(some[i])];
        own.means[ring + 1] =
            static_cast<float>(std::accumulate(values.begin(), values.end(), 0.0) /
                               static_cast<double>(values.size()));
        for (size_t q = 0; q < kQuantiles; ++q)
          own.quantiles[ring][q] = values[q * (values.size() - 1) / (kQuantiles - 1)];
      }
    });
  }
  return nodes;
}

// In each layer, a candidate's chance falls as exp(-distance), and distances add up over the rings.
void Weigh(const std::vector<Surroundings>& nodes, int64_t node, std::span<const uint32_t> others,
           float* weights) {
  std::vector<double> distances(others.size());
  for (int layer = 0; layer <= kRings && !others.empty(); ++layer) {
    for (size_t i = 0; i < others.size(); ++i) {
      const Surroundings& other = nodes[others[i]];
      if (layer == 0) distances[i] = std::abs(other.means[0] - nodes[node].means[0]);
      for (int q = 0; layer > 0 && q < kQuantiles; ++q)
        distances[i] +=
            std::abs(other.quantiles[layer - 1][q] - nodes[node].quantiles[layer - 1][q]);
    }
    const double least = std::ranges::min(distances);
    double total = 0;
    for (const double distance : distances) total += std::exp(least - distance);
    for (size_t i = 0; i < others.size(); ++i)
      weights[i] += static_cast<float>(std::exp(least - distances[i]) / total);
  }
}

// A node's candidates are the `reach` on either side of it, in the order of type and degrees.
void Connect(const GraphInfo& info, const std::vector<Surroundings>& nodes, int64_t reach,
             SimilarityArrays& out) {
  std::vector<uint32_t> order(nodes.size());
  for (size_t node = 0; node < nodes.size(); ++node) order[Index(out.ordinals[node])] = node;
  std::vector<Range> near(nodes.size());
  for (int type = 0; type < CountNodeTypes(info); ++type) {
    const auto [begin, end] = OrdinalsOfType(info, type);
    std::ranges::sort(order.begin() + begin, order.begin() + end, {}, [&](uint32_t node) {
      return std::pair(nodes[node].means, MixBits(Index(out.ordinals[node])));
    });
    for (int64_t at = begin; at < end; ++at)
      near[order[at]] = {std::max(begin, at - reach), std::min(end, at + reach + 1)};
  }
  out.sources.reserve(2 * reach * nodes.size());
  for (size_t node = 0; node < nodes.size(); ++node) {
    std::remove_copy(order.begin() + near[node].begin, order.begin() + near[node].end,
                     std::back_inserter(out.sources), node);
    out.offsets.push_back(std::ssize(out.sources));
  }
  out.weights.resize(out.sources.size());
  ParallelFor(std::ssize(nodes), 1024, [&](Range some) {
    for (int64_t node = some.begin; node < some.end; ++node) {
      const int64_t first = out.offsets[node];
      Weigh(nodes, node, std::span(out.sources).subspan(first, out.offsets[node + 1] - first),
            out.weights.data() + first);
    }
  });
}

}  // namespace

DistGraph StructuralSimilarity(const DistGraph& graph, int64_t memory) {
  const int64_t count = graph.info().nodes();
  const int64_t reach = std::bit_width<uint64_t>(count);
  if (const int64_t needed = count * (int64_t{sizeof(Surroundings)} + 36 + 16 * reach);
      needed > memory) {
    throw InputError("struc2vec needs {} bytes on each rank, and {} are available; raise --memory",
                     FormatCount(needed), FormatCount(memory));
  }
  const auto arrays = std::make_shared<SimilarityArrays>();
  Connect(graph.info(), Survey(graph, arrays->ordinals), reach, *arrays);
  const GraphInfo info{.directed = true,
                       .parts = {{.nodes = count, .edges = std::ssize(arrays->sources)}},
                       .weighted = true};
  const StoredPart part{.ids = {0, count},
                        .ordinals = arrays->ordinals,
                        .offsets = arrays->offsets,
                        .slots = arrays->sources.data(),
                        .edge_weights = arrays->weights,
                        .owner = arrays};
  return {info, {std::make_shared<MappedPart>(info, std::vector{part})}};
}

}  // namespace mqgnn
