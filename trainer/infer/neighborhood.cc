#include "trainer/infer/neighborhood.h"

#include "common/graph/scan.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/data/row_source.h"
#include "trainer/infer/in_time.h"
#include "trainer/infer/shared_layers.h"
#include "trainer/model/runner/runner.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestNeighborhood = int64_t{256} << 20;

}  // namespace

Neighborhood::Neighborhood(const DistGraph& graph, const Model& model, Array<NodeId> targets,
                           InferenceOptions options, const Device* device)
    : device_(device),
      graph_(&graph),
      model_(&model),
      targets_(std::move(targets)),
      options_(std::move(options)),
      batch_{.blocks = Draw()} {
  batch_.aggregations = PlanAggregations(batch_.blocks, model.shapes(), /*training=*/false);
}

std::vector<Block> Neighborhood::Draw() const {
  int64_t room = std::min(options_.memory, kLargestNeighborhood);
  if (device_ != nullptr) room = std::min(room, device_->job.device_memory.left() / 4);
  std::vector<Block> blocks(options_.layers.value_or(model_->spec().layers));
  std::span<const NodeId> frontier = targets_;
  const std::optional<DegreeSummary>& degrees = graph_->info().degrees;
  for (int layer = static_cast<int>(blocks.size()) - 1; layer >= 0; --layer) {
    const LayerShape& shape = model_->shapes()[layer];
    const SampleOptions sampling = options_.SamplingOf(*model_, layer);
    const int64_t edge_bytes = kBytesPerDrawnEdge + shape.EdgeFeatureBytes();
    const int64_t most_edges = room / edge_bytes;
    const int64_t most = std::min(sampling.MostEdges(), degrees ? degrees->most : INT64_MAX);
    // The graph is asked only if the largest degree leaves a doubt.
    if (most > most_edges / std::ssize(frontier) &&
        CountEdges(*graph_, frontier, most) > most_edges)
      return {};
    const SourceRows rows = layer == 0 ? shape.source_rows() : SourceRows::kDistinct;
    const Block& block = blocks[layer] = SampleBlock(*graph_, frontier, sampling, rows);
    const bool copies =
        rows == SourceRows::kDistinct || !graph_->features_in_place() || device_ != nullptr;
    const int64_t sources = std::min(block.num_sources(), graph_->info().nodes());
    room -= block.num_edges() * edge_bytes +
            4 * shape.Floats(block.num_destinations(), sources, block.num_edges()) +
            (copies ? 4 * sources * shape.input_width : 0);
    if (room < 0) return {};
    frontier = block.nodes;
  }
  return blocks;
}

void Neighborhood::Gather(bool server_sums) {
  if (batch_.blocks.empty()) return;
  batch_.inputs = RowSource(*graph_, model_->input_plan(),
                            {.device = on_jobs_graph() ? &device_->graph : nullptr})
                      .Load(batch_.blocks[0].nodes,
                            {.sums = server_sums ? &batch_.aggregations[0].forward : nullptr});
}

Array<float> Neighborhood::Compute(std::span<const float> weights) {
  if (batch_.blocks.empty() && on_jobs_graph()) {
    SharedLayers below({device_->job, *model_, options_, {}, nullptr, &device_->graph}, targets_);
    if (below.on_device()) {
      below.Compute(weights);
      return InferRows(*graph_, *model_, weights, targets_, below.Above());
    }
  }
  if (batch_.blocks.empty()) return InferRows(*graph_, *model_, weights, targets_, options_);
  if (device_ == nullptr) return InferBatch(*model_, batch_, weights, nullptr);
  return InferBatch(*model_, batch_, device_->weights, &device_->buffer);
}

}  // namespace mqgnn
