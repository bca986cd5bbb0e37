#include "trainer/parallel/strategies/data/device_sampling.h"

#include "trainer/data/device_sampler.h"

namespace mqgnn {

bool GpuMaySample(const StrategySetup& setup) {
  const SamplingOptions& options = setup.sampling;
  const SampleOn place = setup.loading.sample_on;
  const bool can = options.sampler == "neighbor" && !options.by_weight &&
                   options.edge_fanout.empty() && !setup.model.spec().scores_links() &&
                   setup.model.shapes()[0].fused();
  if (can || place != SampleOn::kDevice) return can && place != SampleOn::kHost;
  throw InputError(
      "--sample-on device draws uniform neighbours for plain sage and gcn only, and hides no "
      "links; leave it out");
}

std::optional<int64_t> SizeTopology(const StrategySetup& setup, int64_t spare) {
  const DistGraph& graph = setup.job.graph;
  const std::optional<int64_t> bytes = DeviceSampler::Bytes(graph.info());
  if (setup.loading.sample_on == SampleOn::kAuto) {
    const bool fast = std::ranges::max(setup.sampling.fanout) <= DeviceSampler::kLargestFastFanout;
    return graph.all_mapped() && fast && bytes && *bytes <= spare / 2 ? bytes : std::nullopt;
  }
  if (!graph.all_mapped()) {
    throw InputError("--sample-on device needs all parts mapped on this host, and some are remote");
  }
  if (!bytes) throw InputError("--sample-on device needs a graph of fewer than 2^32 nodes");
  if (*bytes > spare) {
    throw InputError(
        "--sample-on device needs {} bytes for the topology, and the GPU has {} to spare",
        FormatCount(*bytes), FormatCount(spare));
  }
  return bytes;
}

}  // namespace mqgnn
