#include "trainer/strategies/data_parallel/caches.h"

#include "common/base/log.h"
#include "trainer/job/cache_budget.h"
#include "trainer/pipeline/hot_rows.h"

namespace mqgnn {
namespace {

CacheOptions SizeHostCache(const Rehearsal& rehearsal) {
  const auto& [job, options, steps, stages, model] = rehearsal;
  // `--map own` stands for one host per rank.
  CacheOptions cache{.steps = steps,
                     .sharers = options.job.map == "own" ? std::vector{job.comm.rank()}
                                                         : job.resources.local_ranks,
                     .memory = job.resources.memory};
  if (job.graph.all_mapped() || options.cache == 0) return cache;
  const Stages::Size step = stages.Measure(0);
  cache.rows = HostCacheRows(job, options, step.bytes.OnHost(options.queue_depth.value_or(1)));
  cache.inputs_per_step = std::max(step.inputs, kLeastInputs);
  return cache;
}

// Throws if it is asked to, and cannot.
bool GpuCanSample(const Rehearsal& rehearsal) {
  const TrainOptions& options = rehearsal.options;
  const bool can = options.sampler == "neighbor" && !options.by_weight &&
                   options.edge_fanout.empty() && options.task != "link" &&
                   rehearsal.model.shapes()[0].fused();
  if (can || options.sample_on != "device") return can;
  throw InputError(
      "--sample-on device draws uniform neighbours for plain sage and gcn only, and hides no "
      "links; leave it out");
}

// The bytes of the topology, if the GPU is to sample. It gets at most half of `spare` unless asked.
std::optional<int64_t> SizeTopology(const Rehearsal& rehearsal, int64_t spare) {
  const TrainOptions& options = rehearsal.options;
  const DistGraph& graph = rehearsal.job.graph;
  const std::optional<int64_t> bytes = DeviceSampler::Bytes(graph.info());
  if (options.sample_on == "host" || !GpuCanSample(rehearsal)) return std::nullopt;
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

// A collective: whether every rank can keep all features. No slot then needs room for rows.
bool KeepsAllRows(const Rehearsal& rehearsal, Footprint step, int64_t memory) {
  const auto& [job, options, steps, stages, model] = rehearsal;
  step.features = 0;
  const int64_t room = (memory - step.OnDevice(options.queue_depth.value_or(2))) / 10 * 9;
  const bool fits = job.graph.all_mapped() && job.graph.info().nodes() * CachedRowBytes(job) <=
                                                  options.device_cache.value_or(room);
  return std::ranges::min(GatherValues<char>(job.comm, fits)) != 0;
}

// A collective.
DeviceCache CacheHotRowsOnDevice(const Rehearsal& rehearsal, int64_t inputs, int64_t bytes,
                                 DeviceFeed& device) {
  const auto& [job, options, steps, stages, model] = rehearsal;
  const CacheOptions cache{
      .rows = bytes / (CachedRowBytes(job) + kIdBytes),
      .steps = steps,
      .sharers = DeviceCache::FindSharers(
          job.comm, device.computing.device(),
          options.shard_cache == "auto" ? job.resources.local_ranks : std::vector{job.comm.rank()}),
      .inputs_per_step = std::max(inputs, kLeastInputs),
      .memory = job.resources.memory,
      .mapped_too = true};
  const std::vector<NodeId> own =
      ChooseHotRows(job.comm, job.graph, std::bind_front(&Stages::Inputs, &stages), cache);
  return {job.comm, device.computing, job.graph, own, cache.sharers};
}

}  // namespace

void FillDevice(const Rehearsal& rehearsal, DeviceFeed& device) {
  const auto& [job, options, steps, stages, model] = rehearsal;
  device.memory = job.resources.gpu->memory;
  if (!model.input_plan().stored()) {
    GpuCanSample(rehearsal);
    LogInfo("sampling on the CPU; this model's input rows are not cached on the GPU");
    return;
  }
  Stages::Size step = stages.Measure(0);
  const bool whole = KeepsAllRows(rehearsal, step.bytes, device.memory);
  const int64_t most = job.graph.info().nodes() * (CachedRowBytes(job) + (whole ? 0 : kIdBytes));
  const int64_t reserved = whole ? most : std::min(most, options.device_cache.value_or(0));
  RequireDeviceCacheFits(reserved, device.memory);
  if (whole) step.bytes.features = 0;
  const int64_t spare = std::max<int64_t>(
      0, device.memory - reserved - step.bytes.OnDevice(options.queue_depth.value_or(2)));
  const std::optional<int64_t> topology = SizeTopology(rehearsal, spare);
  // A quarter stays free for larger batches and deeper queues.
  const int64_t bytes = options.device_cache ? reserved : (spare - topology.value_or(0)) / 4 * 3;
  device.cache = whole ? DeviceCache(device.computing, job.graph)
                       : CacheHotRowsOnDevice(rehearsal, step.inputs, bytes, device);
  device.memory -= topology.value_or(0) + device.cache.own_bytes();
  if (topology) {
    device.sampler.emplace(device.computing, job.graph, options.fanout,
                           model.spec().NeedsSourceDegrees(), device.memory);
  }
  LogInfo("sampling on the {}; the device cache has {} of {} ({} on this GPU)",
          topology ? "GPU" : "CPU", FormatCount(device.cache.size()),
          FormatCount(job.graph.info().nodes(), "row"), FormatBytes(device.cache.own_bytes()));
}

void FillHostCache(const Rehearsal& rehearsal, const DeviceFeed* device) {
  Job& job = rehearsal.job;
  if (!rehearsal.model.spec().inputs.empty()) return;
  const auto inputs = [&](int64_t step) {
    Array<NodeId> nodes = rehearsal.stages.Inputs(step);
    if (device == nullptr) return nodes;
    int64_t kept = 0;
    for (int64_t i = 0; const float* held : device->cache.Locate(nodes)) {
      nodes[kept] = nodes[i++];
      kept += held == nullptr ? 1 : 0;
    }
    nodes.Truncate(kept);
    return nodes;
  };
  job.graph.set_cache(CacheHotRows(job.comm, job.graph, inputs, SizeHostCache(rehearsal)));
  job.resources.memory -= job.graph.cache().own_bytes();
  if (const int64_t rows = job.graph.cache().size(); rows > 0) {
    LogInfo("cached {} ({})", FormatCount(rows, "remote row"),
            FormatBytes(rows * CachedRowBytes(job)));
  }
}

}  // namespace mqgnn
