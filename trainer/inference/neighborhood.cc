#include "trainer/inference/neighborhood.h"

#include "common/sampling/neighbor_sampler.h"
#include "trainer/inference/partial_layer.h"
#include "trainer/pipeline/input_rows.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestNeighborhood = int64_t{256} << 20;

}  // namespace

Neighborhood::Neighborhood(const DistGraph& graph, const Model& model, Array<NodeId> targets,
                           InferenceOptions options)
    : graph_(&graph),
      model_(&model),
      targets_(std::move(targets)),
      options_(std::move(options)),
      layers_(static_cast<int>(options_.layers.value_or(model.spec().layers))) {
  if (Draw()) return;
  blocks_.clear();
  matrices_.clear();
}

// At least the edges that would be drawn. It asks the graph only if it has to, to stay within
// `enough`.
int64_t Neighborhood::BoundEdges(std::span<const NodeId> nodes, const SampleOptions& sampling,
                                 int64_t enough) const {
  const std::optional<DegreeSummary>& degrees = graph_->info().degrees;
  const int64_t most = std::min(sampling.MostEdges(), degrees ? degrees->most : INT64_MAX);
  if (most <= enough / std::ssize(nodes)) return most * std::ssize(nodes);
  int64_t edges = 0;
  for (const uint32_t degree : graph_->Sample(nodes, {.fanout = 0}).degrees)
    edges += std::min<int64_t>(degree, most);
  return edges;
}

bool Neighborhood::Draw() {
  int64_t room = std::min(options_.memory, kLargestNeighborhood);
  blocks_.resize(layers_);
  matrices_.resize(layers_);
  std::span<const NodeId> frontier = targets_;
  for (int layer = layers_ - 1; layer >= 0; --layer) {
    const LayerShape& shape = model_->shapes()[layer];
    const SampleOptions sampling = options_.SamplingOf(*model_, layer);
    const int64_t most_edges = room / kBytesPerDrawnEdge;
    if (BoundEdges(frontier, sampling, most_edges) > most_edges) return false;
    const bool in_place = layer == 0 && shape.fused();
    const Block& block = blocks_[layer] = SampleBlock(
        *graph_, frontier, sampling, in_place ? SourceRows::kPerEdge : SourceRows::kDistinct);
    const bool copies = !in_place || !graph_->all_mapped() ||
                        graph_->info().GetColumn(kFeatureColumn).dtype == kFloat16Type;
    room -= block.num_edges() * kBytesPerDrawnEdge +
            4 * block.num_destinations() * (shape.aggregated_width() + shape.destination_floats) +
            4 * std::min(block.num_sources(), graph_->info().nodes()) *
                (shape.source_floats + (copies ? shape.input_width : 0));
    if (room < 0) return false;
    if (shape.fused())
      matrices_[layer] = AggregationMatrix(block, shape.rule, Order::kAggregateFirst);
    frontier = block.nodes;
  }
  return true;
}

void Neighborhood::Gather(bool server_sums) {
  if (blocks_.empty()) return;
  const InputPlan plan = model_->input_plan();
  const std::span<const NodeId> nodes = blocks_[0].nodes;
  if (plan.form == InputPlan::Form::kTyped) {
    typed_ = ReadTypedRows(*graph_, plan.types, nodes, features_.remote_bytes);
    return;
  }
  features_ = plan.form == InputPlan::Form::kSummed && server_sums
                  ? GatherInputRows(*graph_, nodes, matrices_[0], {}, INT64_MAX)
                  : graph_->LocateFeatures(nodes);
  if (!plan.scaling.empty()) PackFeatures(plan.scaling, features_);
}

Array<float> Neighborhood::ComputeLayer(int layer, RowsView input,
                                        std::span<const float> weights) const {
  const Block& block = blocks_[layer];
  const LayerShape& shape = model_->shapes()[layer];
  if (shape.fused())
    return model_->ApplyLayer(layer, {&matrices_[layer], input}, block.num_destinations(), weights);
  PartialLayer partial(*model_, layer, weights, {input, block.num_destinations(), block.ordinals});
  partial.SetSources({input, block.num_sources()});
  partial.AddEdges(0, [&](int relation) {
    return shape.relations > 0
               ? AggregationMatrix(block.OfType(relation), shape.rule, Order::kAggregateFirst)
               : AggregationMatrix(block, shape.rule, Order::kAggregateFirst);
  });
  return partial.Finish({0, block.num_destinations()});
}

Array<float> Neighborhood::Compute(std::span<const float> weights) {
  if (blocks_.empty()) return InferRows(*graph_, *model_, weights, targets_, options_);
  Array<float> rows = typed_.empty() ? Array<float>() : model_->Encode(typed_, weights);
  for (int layer = 0; layer < layers_; ++layer) {
    const bool features = layer == 0 && typed_.empty();
    rows = ComputeLayer(layer,
                        {rows.data(), features ? features_.addresses.data() : nullptr,
                         model_->shapes()[layer].input_width},
                        weights);
  }
  return rows;
}

}  // namespace mqgnn
