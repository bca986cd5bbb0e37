#include "trainer/pipeline/stages.h"

#include "common/base/clock.h"
#include "common/base/error.h"

namespace mqgnn {

Stages::Stages(const DistGraph& graph, const Sampler& sampler, const LabelledItems& training,
               StageOptions options)
    : graph_(graph),
      sampler_(sampler),
      training_(training),
      options_(std::move(options)),
      plan_(training.items.indices, graph.info().items(Split::kTrain), options_.batch_size,
            options_.seed) {}

Batch Stages::Draw(int64_t step) {
  const BatchPlan::Step plan = plan_.At(options_.first_step + step);
  Batch batch{.labels = Array<int64_t>(std::ssize(plan.items)),
              .global_seeds = plan.global_size,
              .dropout_key = plan.dropout_key};
  if (plan.items.empty()) return batch;
  Array<NodeId> seeds(batch.labels.size());
  for (int64_t i = 0; i < seeds.size(); ++i) {
    seeds[i] = training_.items.nodes[plan.items[i]];
    batch.labels[i] = training_.labels[plan.items[i]];
  }
  if (DeviceFeed* device = options_.device; device != nullptr && device->sampler) {
    batch.slot = &device->slots.Acquire();
    batch.blocks = device->sampler->Sample(*batch.slot, seeds, plan.sampling_key);
  } else {
    batch.blocks = sampler_.Sample(seeds, plan.sampling_key);
  }
  return batch;
}

Array<NodeId> Stages::Inputs(int64_t step) {
  Batch batch = Draw(step);
  return batch.blocks.empty() ? Array<NodeId>() : std::move(batch.blocks[0].nodes);
}

Stages::Size Stages::Measure(int64_t step) {
  const Batch batch = Sample(step);
  if (batch.blocks.empty()) return {};
  Size size{.inputs = batch.blocks[0].num_sources(),
            .bytes = Footprint::Of(batch, options_.layers)};
  size.bytes.features =
      std::min(size.inputs, graph_.info().nodes()) * graph_.info().feature_width() * 4;
  return size;
}

Batch Stages::Sample(int64_t step) {
  const Stopwatch watch;
  Batch batch = Draw(step);
  batch.aggregations = batch.slot != nullptr
                           ? PlanAggregations(batch.slot->gpu(), batch.blocks, options_.layers)
                           : PlanAggregations(batch.blocks, options_.layers);
  for (const Block& block : batch.blocks) batch.remote_bytes += block.remote_bytes;
  batch.sample_seconds = watch.seconds();
  return batch;
}

void Stages::Gather(Batch& batch) const {
  if (batch.blocks.empty()) return;
  const Stopwatch watch;
  if (options_.device != nullptr) {
    GatherOnDevice(batch, *options_.device);
  } else {
    Fetch(batch, Footprint::Of(batch, options_.layers), batch.blocks[0].nodes, {});
  }
  batch.gather_seconds = watch.seconds();
}

void Stages::Fetch(Batch& batch, Footprint size, std::span<const NodeId> nodes,
                   std::span<const float* const> held) const {
  const int64_t needed = size.OnHost(options_.queue_depth);
  if (needed > options_.memory) {
    throw InputError(
        "a step needs {} bytes, and {} are available to this rank; lower --batch-size, --fanout, "
        "--hidden or --cache, or raise --memory",
        FormatCount(needed), FormatCount(options_.memory));
  }
  batch.features = GatherInputRows(graph_, nodes, batch.aggregations[0].forward, options_.fetch,
                                   (options_.memory - needed) / (options_.queue_depth + 1), held);
  for (const Rows& rows : batch.features.received) size.features += rows.data.size();
  batch.remote_bytes += batch.features.remote_bytes;
  batch.queued_bytes = size.OnHost(1) - size.OnHost(0);
  batch.computing_bytes = size.OnHost(0);
}

void Stages::GatherOnDevice(Batch& batch, DeviceFeed& device) const {
  const bool sampled_there = batch.slot != nullptr;
  Footprint size = Footprint::Of(batch, options_.layers);
  const auto require_room = [&] {
    if (size.OnDevice(options_.queue_depth) <= device.memory) return;
    throw InputError(
        "a step needs {} bytes on the GPU, and {} are available to this rank; lower --batch-size, "
        "--fanout or --hidden, or leave it more room with --device-memory or --device-cache",
        FormatCount(size.OnDevice(options_.queue_depth)), FormatCount(device.memory));
  };
  std::span<const NodeId> nodes = batch.blocks[0].nodes;
  if (const std::optional<RowsView> table = device.cache.table(); table && sampled_there) {
    require_room();
    batch.features.addresses = RowAddresses(batch.slot->gpu(), nodes, *table);
    batch.device_hits = std::ssize(nodes);
  } else {
    if (sampled_there) nodes = batch.slot->Receive(nodes);
    const Array<const float*> held = device.cache.Locate(nodes);
    batch.device_hits = held.size() - std::ranges::count(held, nullptr);
    Fetch(batch, {.structure = size.structure}, nodes, held);
    const MissingRows missing(batch.features.addresses, held);
    size.features = missing.size() * graph_.info().feature_width() * 4;
    require_room();
    if (!sampled_there) {
      batch.slot = &device.slots.Acquire();
      SendStructure(batch);
    }
    batch.features.addresses = missing.Send(*batch.slot, graph_.info().feature_width());
    batch.features.received.clear();
  }
  batch.labels = batch.slot->Send<int64_t>(batch.labels);
  batch.sent = batch.slot->stream().Record();
  batch.bus_bytes = size.features;
  batch.queued_bytes += 2 * batch.slot->pinned_bytes();
}

}  // namespace mqgnn
