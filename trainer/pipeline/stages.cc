#include "trainer/pipeline/stages.h"

#include "common/base/clock.h"
#include "common/base/error.h"

namespace mqgnn {
namespace {

// The blocks, their matrices, and an address for each input row.
int64_t StructureBytes(const Batch& batch) {
  int64_t bytes = batch.blocks[0].nodes.bytes();
  for (size_t layer = 0; layer < batch.blocks.size(); ++layer) {
    const Block& block = batch.blocks[layer];
    bytes += block.nodes.bytes() + block.ordinals.bytes() + block.degrees.bytes() +
             block.offsets.bytes() + block.sources.bytes() + block.source_degrees.bytes() +
             batch.aggregations[layer].forward.bytes() + batch.aggregations[layer].backward.bytes();
  }
  return bytes;
}

// Each layer's aggregated rows, its output, and a gradient of each.
int64_t ActivationBytes(const Batch& batch, const std::vector<LayerShape>& layers) {
  int64_t values = 0;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    values += batch.blocks[layer].num_destinations() * 2 *
              (layers[layer].aggregated_width() + layers[layer].output_width);
  }
  return values * int64_t{sizeof(float)};
}

}  // namespace

Stages::Stages(const DistGraph& graph, const Sampler& sampler, const LabelledItems& training,
               StageOptions options)
    : graph_(graph),
      sampler_(sampler),
      training_(training),
      options_(std::move(options)),
      plan_(training.items.indices, graph.info().items(Split::kTrain), options_.batch_size,
            options_.seed) {}

Batch Stages::Draw(int64_t step) {
  const BatchPlan::Step plan = plan_.At(step);
  Batch batch{.labels = Array<int64_t>(std::ssize(plan.items)),
              .global_seeds = plan.global_size,
              .dropout_key = plan.dropout_key};
  if (plan.items.empty()) return batch;
  Array<NodeId> seeds(batch.labels.size());
  for (int64_t i = 0; i < seeds.size(); ++i) {
    seeds[i] = training_.items.nodes[plan.items[i]];
    batch.labels[i] = training_.labels[plan.items[i]];
  }
  batch.blocks = sampler_.Sample(seeds, plan.sampling_key);
  return batch;
}

Array<NodeId> Stages::Inputs(int64_t step) {
  Batch batch = Draw(step);
  return batch.blocks.empty() ? Array<NodeId>() : std::move(batch.blocks[0].nodes);
}

Stages::Size Stages::Measure(int64_t step) {
  const Batch batch = Sample(step);
  if (batch.blocks.empty()) return {};
  const int64_t inputs = batch.blocks[0].num_sources();
  const int64_t features =
      std::min(inputs, graph_.info().nodes()) * graph_.info().feature_width() * 4;
  return {.inputs = inputs,
          .bytes = ActivationBytes(batch, options_.layers) +
                   (2 * options_.queue_depth + 1) * StructureBytes(batch) +
                   (options_.queue_depth + 1) * features};
}

Batch Stages::Sample(int64_t step) {
  const Stopwatch watch;
  Batch batch = Draw(step);
  batch.aggregations = PlanAggregations(batch.blocks, options_.layers);
  for (const Block& block : batch.blocks) batch.remote_bytes += block.remote_bytes;
  batch.sample_seconds = watch.seconds();
  return batch;
}

void Stages::Gather(Batch& batch) const {
  if (batch.blocks.empty()) return;
  const Stopwatch watch;
  const int64_t structure = StructureBytes(batch);
  const int64_t computing = ActivationBytes(batch, options_.layers) + structure;
  const int64_t needed = computing + 2 * options_.queue_depth * structure;
  if (needed > options_.memory) {
    throw InputError(
        "a step needs {} bytes, and {} are available to this rank; lower --batch-size, --fanout, "
        "--hidden or --cache, or raise --memory",
        FormatCount(needed), FormatCount(options_.memory));
  }
  batch.features =
      GatherInputRows(graph_, batch.blocks[0].nodes, batch.aggregations[0].forward, options_.fetch,
                      (options_.memory - needed) / (options_.queue_depth + 1));
  int64_t received = 0;
  for (const Rows& rows : batch.features.received) received += rows.data.size();
  batch.remote_bytes += batch.features.remote_bytes;
  batch.queued_bytes = 2 * structure + received;
  batch.computing_bytes = computing + received;
  batch.gather_seconds = watch.seconds();
}

}  // namespace mqgnn
