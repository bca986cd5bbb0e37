#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

// LABOR-0 (Balin and Catalyurek, 2023). Each node's draw is uniform, but all rank the sources
// alike, so their draws overlap.
class Labor final : public NeighborSampler {
 public:
  using NeighborSampler::NeighborSampler;

 private:
  void Adjust(int /*layer*/, const BatchKeys& /*keys*/, SampleOptions& options) const override {
    options.draw = Draw::kShared;
  }
};

}  // namespace

SamplerKind LaborKind() { return {"labor", MakeSampler<Labor>}; }

}  // namespace mqgnn
