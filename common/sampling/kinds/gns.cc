#include <cmath>
#include <map>

#include "common/graph/scan.h"
#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

// The rate at which a lottery holds `share` of the nodes on average. A hub's chance ends at 1, so
// this has no closed form.
double RateFor(const DistGraph& graph, double share) {
  std::map<uint32_t, int64_t> nodes_of_degree;
  ScanNeighbors(graph, {0, graph.info().nodes()}, {.fanout = 0}, [&](auto, const Neighbors& some) {
    for (const uint32_t degree : some.degrees) ++nodes_of_degree[degree];
  });
  double low = 1e-40;
  double high = 1;
  for (int round = 0; round < 40; ++round) {
    const double rate = std::sqrt(low * high);
    double held = 0;
    for (const auto& [degree, nodes] : nodes_of_degree) {
      held += static_cast<double>(nodes) * std::min(1.0, rate * degree * degree);
    }
    (held < share * static_cast<double>(graph.info().nodes()) ? low : high) = rate;
  }
  return high;
}

// Global neighbour sampling (Dong et al., 2021): it prefers the nodes of a cache that is drawn anew
// each epoch. Our weights are unbiased for any cache, so it can lean further to hubs than the
// paper's, which goes by plain degree, and more nodes have a neighbour in it. A server tests a node
// by the key alone, and keeps no state.
class Gns final : public NeighborSampler {
 public:
  Gns(const DistGraph& graph, const SamplerOptions& options)
      : NeighborSampler(graph, options), rate_(RateFor(graph, options.cache_share)) {}

  std::optional<NodeLottery> Favourites(RandomKey epoch) const override {
    return NodeLottery{epoch, rate_};
  }

 private:
  void Adjust(int layer, const BatchKeys& keys, SampleOptions& options) const override {
    options.draw = layer == 0 ? Draw::kOneUncached : Draw::kCachedFirst;
    options.cached = {keys.epoch, rate_};
  }

  double rate_;
};

}  // namespace

SamplerKind GnsKind() { return {"gns", MakeSampler<Gns>}; }

}  // namespace mqgnn
