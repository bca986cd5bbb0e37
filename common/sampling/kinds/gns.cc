#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

// Global neighbour sampling (Dong et al., 2021): it prefers the nodes of a cache that is drawn anew
// each epoch, by in-degree. A server tests a node by the key alone, and keeps no state.
class Gns final : public NeighborSampler {
 public:
  Gns(const DistGraph& graph, const SamplerOptions& options)
      : NeighborSampler(graph, options),
        rate_(options.cache_share * static_cast<double>(graph.info().nodes()) /
              static_cast<double>(std::max<int64_t>(graph.info().edges(), 1))) {}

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
