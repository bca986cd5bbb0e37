// A sampler: LABOR at the input hop, where rows are loaded, and independent draws at the others.

#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

class OuterLabor final : public NeighborSampler {
 public:
  using NeighborSampler::NeighborSampler;

 private:
  void Adjust(int layer, const BatchKeys& /*keys*/, SampleOptions& options) const override {
    if (layer == 0) options.draw = Draw::kShared;
  }
};

}  // namespace

SamplerKind OuterLaborKind() { return {"outer-labor", MakeSampler<OuterLabor>}; }

}  // namespace mqgnn
