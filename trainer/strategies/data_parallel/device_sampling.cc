#include "trainer/strategies/data_parallel/device_sampling.h"

#include "trainer/pipeline/device_sampler.h"

namespace mqgnn {

bool GpuMaySample(const TrainOptions& options, const Model& model) {
  const bool can = options.sampler == "neighbor" && !options.by_weight &&
                   options.edge_fanout.empty() && options.task != "link" &&
                   model.shapes()[0].fused();
  if (can || options.sample_on != "device") return can && options.sample_on != "host";
  throw InputError(
      "--sample-on device draws uniform neighbours for plain sage and gcn only, and hides no "
      "links; leave it out");
}

std::optional<int64_t> SizeTopology(const DistGraph& graph, const TrainOptions& options,
                                    int64_t spare) {
  const std::optional<int64_t> bytes = DeviceSampler::Bytes(graph.info());
  if (options.sample_on == "auto") {
    const bool fast = std::ranges::max(options.fanout) <= DeviceSampler::kLargestFastFanout;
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
