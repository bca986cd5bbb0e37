#include "common/sampling/sampler.h"

#include "common/base/kinds.h"
#include "common/sampling/history_sampler.h"

namespace mqgnn {

Block Sampler::SampleHop(std::span<const NodeId> /*destinations*/, int /*hop*/,
                         const BatchKeys& /*keys*/, SourceRows /*rows*/) const {
  throw InputError("this sampler draws only whole batches, so it needs --strategy data");
}

std::vector<SamplerKind>& SamplerKinds() {
  static std::vector<SamplerKind> all = [] {
    std::vector<SamplerKind> kinds;
    MQGNN_ADD_KIND(kinds, NeighborKind);
    MQGNN_ADD_KIND(kinds, GnsKind);
    MQGNN_ADD_KIND(kinds, LaborKind);
    MQGNN_ADD_KIND(kinds, FastGcnKind);
    MQGNN_ADD_KIND(kinds, LadiesKind);
    return kinds;
  }();
  return all;
}

std::unique_ptr<Sampler> SamplerNamed(const std::string& name, const DistGraph& graph,
                                      const SamplerOptions& options) {
  const SamplerKind& kind = KindNamed(SamplerKinds(), name, "sampler");
  if (!graph.info().timed()) return kind.make(graph, options);
  if (name != "neighbor") RefuseTimes(graph.info(), "--sampler " + name);
  return std::make_unique<HistorySampler>(graph, options);
}

}  // namespace mqgnn
