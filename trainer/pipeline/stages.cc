#include "trainer/pipeline/stages.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/graph/node_index.h"
#include "common/graph/packed_features.h"

namespace mqgnn {
namespace {

int64_t CountDistinct(std::span<const NodeId> nodes, int64_t graph_nodes) {
  const int64_t words = CeilDiv(graph_nodes, 64);
  if (words > 2 * std::ssize(nodes)) {
    NodeIndex index(std::ssize(nodes));
    index.Insert(nodes, Array<Row>(std::ssize(nodes)).span());
    return std::ssize(index.nodes());
  }
  Array<uint64_t> seen(words, 0);
  int64_t count = 0;
  for (const NodeId node : nodes) {
    uint64_t& word = seen[Index(node) >> 6];
    const uint64_t bit = uint64_t{1} << (Index(node) & 63);
    count += (std::exchange(word, word | bit) & bit) == 0 ? 1 : 0;
  }
  return count;
}

}  // namespace

Batch BatchOf(Seeds& seeds, RandomKey dropout_key) {
  Batch batch{.labels = std::move(seeds.labels),
              .targets = std::move(seeds.targets),
              .readout = {.forward = std::move(seeds.readout)},
              .own_seeds = seeds.count,
              .global_seeds = seeds.global_count,
              .dropout_key = dropout_key};
  if (!batch.readout.forward.offsets.empty())
    batch.readout.backward = Transpose(batch.readout.forward);
  return batch;
}

Stages::Stages(const DistGraph& graph, const Sampler& sampler, const Examples& training,
               StageOptions options)
    : graph_(graph),
      sampler_(sampler),
      training_(training),
      options_(std::move(options)),
      plan_(training.items().indices, training.items().total, training.items().per_step,
            options_.seed, options_.reuse_epochs),
      kept_(options_.reuse_bytes) {}

Batch Stages::Draw(int64_t step) {
  const BatchPlan::Step plan = plan_.At(options_.first_step + step);
  Seeds seeds = training_.Take(plan);
  Batch batch = BatchOf(seeds, plan.dropout_key);
  batch.favourites = sampler_.Favourites(plan.epoch_key);
  if (seeds.count == 0) return batch;
  if (DeviceFeed* device = options_.device; device != nullptr && device->sampler) {
    batch.slot = &device->slots.Acquire();
    batch.blocks = device->sampler->Sample(*batch.slot, seeds.nodes, plan.sampling_key);
  } else {
    batch.blocks = kept_.Get(plan.round, plan.within, [&] {
      return sampler_.Sample(seeds.nodes, {plan.sampling_key, plan.epoch_key, seeds.hidden});
    });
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
  if (!batch.blocks.empty() && options_.input.form == InputPlan::Form::kDense) {
    batch.gather = Identity(batch.blocks[0].num_sources());
  }
  for (const Block& block : batch.blocks) batch.remote_bytes += block.remote_bytes;
  batch.sample_seconds = watch.seconds();
  return batch;
}

void Stages::Gather(Batch& batch) {
  if (batch.blocks.empty()) return;
  const Stopwatch watch;
  if (options_.device != nullptr) {
    GatherOnDevice(batch, *options_.device);
  } else {
    const std::span<const NodeId> nodes = batch.blocks[0].nodes;
    Fetch(batch, Footprint::Of(batch, options_.layers), nodes, HeldRows(batch, nodes));
  }
  batch.gather_seconds = watch.seconds();
}

Array<const float*> Stages::HeldRows(Batch& batch, std::span<const NodeId> nodes) {
  DeviceFeed* device = options_.device;
  Array<const float*> held =
      device != nullptr ? device->cache.Locate(nodes) : Array<const float*>();
  const bool all_near = device != nullptr ? device->cache.table().has_value() : graph_.all_mapped();
  if (!batch.favourites || all_near || !options_.input.stored()) return held;
  std::call_once(first_favourites_, [&] {
    favourites_.emplace(graph_, (device != nullptr ? device->computing : HostStream()).device());
  });
  const auto [cache, loaded_rows, remote_bytes] = favourites_->Get(*batch.favourites);
  batch.favourite_rows = cache;
  batch.features.fetched_rows = loaded_rows;
  batch.remote_bytes += remote_bytes;
  Array<const float*> found = cache->Locate(nodes);
  for (int64_t i = 0; i < held.size(); ++i) found[i] = held[i] != nullptr ? held[i] : found[i];
  return found;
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
  batch.loaded_rows = CountDistinct(nodes, graph_.info().nodes());
  const InputPlan& input = options_.input;
  if (input.form == InputPlan::Form::kTyped) {
    batch.typed = ReadTypedRows(graph_, input.types, nodes, batch.remote_bytes);
    for (const TypedRows& rows : batch.typed) size.features += rows.features.bytes();
  } else {
    const bool summed = input.form == InputPlan::Form::kSummed;
    const int64_t earlier = batch.features.fetched_rows;
    batch.features = GatherInputRows(graph_, nodes, batch.aggregations[0].forward,
                                     {summed && options_.fetch.server_sums, options_.fetch.wire},
                                     (options_.memory - needed) / (options_.queue_depth + 1), held);
    batch.features.fetched_rows += earlier;
    if (!input.scaling.empty()) PackFeatures(input.scaling, batch.features);
  }
  for (const Rows& rows : batch.features.received) size.features += rows.data.size();
  batch.remote_bytes += batch.features.remote_bytes;
  batch.queued_bytes = size.OnHost(1) - size.OnHost(0);
  batch.computing_bytes = size.OnHost(0);
}

void Stages::GatherOnDevice(Batch& batch, DeviceFeed& device) {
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
    const Array<const float*> held = HeldRows(batch, nodes);
    batch.device_hits = held.size() - std::ranges::count(held, nullptr);
    Fetch(batch, {.structure = size.structure}, nodes, held);
    const MissingRows missing(batch.features.addresses, held);
    const int64_t scaled = std::ssize(options_.input.scaling) / 2;
    const int64_t width = scaled > 0 ? PackedWidth(scaled) : graph_.info().feature_width();
    size.features = missing.size() * width * 4;
    for (const TypedRows& rows : batch.typed) size.features += rows.features.bytes();
    require_room();
    if (!sampled_there) {
      batch.slot = &device.slots.Acquire();
      SendStructure(batch);
    }
    batch.features.addresses = missing.Send(*batch.slot, width);
    batch.features.received.clear();
  }
  SendExamples(batch);
  batch.sent = batch.slot->stream().Record();
  batch.bus_bytes = size.features;
  batch.queued_bytes += 2 * batch.slot->pinned_bytes();
}

}  // namespace mqgnn
