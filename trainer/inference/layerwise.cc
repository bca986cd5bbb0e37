#include "trainer/inference/layerwise.h"

#include <cmath>

#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

// What the ids, the index and the matrix of a block take.
constexpr int64_t kBytesPerEdge = 64;

constexpr int64_t kMostEdgesPerRun = kMaxReplyBytes / sizeof(NodeId);

// Mapped features cost nothing to visit again, so their layer needs no long runs.
constexpr int64_t kMappedRunBytes = int64_t{64} << 20;

class Layerwise {
 public:
  using RunSink = std::function<void(Range, Array<float>)>;

  Layerwise(const DistGraph& graph, const Model& model, std::span<const float> weights,
            const InferenceOptions& options)
      : graph_(graph),
        model_(model),
        weights_(weights),
        options_(options),
        // All layers are in progress at once, each with a run and a chunk of its sources.
        budget_(options.memory / (2 * model.spec().layers)) {}

  // Passes on the output of `layer` for `nodes`, run by run.
  void Compute(int layer, std::span<const NodeId> nodes, const RunSink& sink) const {
    const LayerShape& shape = model_.shapes()[layer];
    const int fanout = SamplingOf(layer).fanout;
    const int64_t limit = ReadsInPlace(layer) ? std::min(budget_, kMappedRunBytes) : budget_;
    const Array<uint32_t> degrees = graph_.Sample(nodes, {.fanout = 0}).degrees;
    for (Range run; run.end < std::ssize(nodes);) {
      run.begin = run.end;
      for (int64_t bytes = 0, edges = 0; run.end < std::ssize(nodes); ++run.end) {
        const int64_t drawn = std::min<int64_t>(degrees[run.end], fanout < 0 ? INT64_MAX : fanout);
        edges += drawn;
        bytes += (drawn + 1) * kBytesPerEdge + 4 * (shape.aggregated_width() + shape.output_width);
        if (run.size() > 0 && (bytes > limit || edges > kMostEdgesPerRun)) break;
      }
      sink(run, ComputeRun(layer, nodes.subspan(run.begin, run.size())));
    }
  }

 private:
  struct Input {
    FeatureRows features;
    Array<float> hidden;
    RowsView view;
  };

  bool ReadsInPlace(int layer) const { return layer == 0 && graph_.all_mapped(); }

  SampleOptions SamplingOf(int layer) const {
    const int64_t hop = model_.spec().layers - 1 - layer;
    return {.fanout = options_.fanouts.empty() ? kAllNeighbors : options_.fanouts[hop],
            .key = options_.key.With(hop),
            .source_degrees = model_.spec().NeedsSourceDegrees()};
  }

  Input InputOf(int layer, std::span<const NodeId> nodes) const {
    const int64_t width = model_.shapes()[layer].input_width;
    Input input;
    if (layer == 0) {
      input.features = graph_.LocateFeatures(nodes);
      input.view = {.addresses = input.features.addresses.data(), .width = width};
      return input;
    }
    Compute(layer - 1, nodes, [&](Range run, Array<float> rows) {
      if (run.size() == std::ssize(nodes)) {
        input.hidden = std::move(rows);
        return;
      }
      if (run.begin == 0) input.hidden = Array<float>(std::ssize(nodes) * width);
      std::ranges::copy(rows, input.hidden.begin() + run.begin * width);
    });
    input.view = {.data = input.hidden.data(), .width = width};
    return input;
  }

  Array<float> ComputeRun(int layer, std::span<const NodeId> nodes) const {
    const LayerShape& shape = model_.shapes()[layer];
    const Block block =
        SampleBlock(graph_, nodes, SamplingOf(layer),
                    ReadsInPlace(layer) ? SourceRows::kPerEdge : SourceRows::kDistinct);
    const int64_t chunk = std::max<int64_t>(1, budget_ / (4 * shape.input_width));
    if (ReadsInPlace(layer) || block.num_sources() <= chunk) {
      const Input input = InputOf(layer, block.nodes);
      Aggregation plan{.order = layer == 0 ? Order::kAggregateFirst : CheaperOrder(block, shape)};
      plan.forward = AggregationMatrix(block, shape.rule, plan.order);
      return model_.ApplyLayer(layer, plan, input.view, weights_);
    }
    const SparseMatrix matrix = AggregationMatrix(block, shape.rule, Order::kAggregateFirst);
    Array<float> sums(std::ssize(nodes) * shape.aggregated_width(), 0);
    for (int64_t begin = 0; begin < block.num_sources(); begin += chunk) {
      const Range sources{.begin = begin, .end = std::min(block.num_sources(), begin + chunk)};
      const Input input = InputOf(layer, block.nodes.span().subspan(begin, sources.size()));
      SparseProduct(SliceColumns(matrix, sources), input.view, sums.data(), Output::kAdd);
    }
    return model_.ApplyLayerToSums(
        layer, {sums.data(), std::ssize(nodes), shape.aggregated_width()}, weights_);
  }

  const DistGraph& graph_;
  const Model& model_;
  std::span<const float> weights_;
  const InferenceOptions& options_;
  int64_t budget_;
};

}  // namespace

void Infer(const DistGraph& graph, const Model& model, std::span<const float> weights,
           std::span<const NodeId> targets, const InferenceOptions& options,
           const LogitSink& sink) {
  Layerwise(graph, model, weights, options)
      .Compute(static_cast<int>(model.spec().layers) - 1, targets,
               [&](Range run, const Array<float>& logits) {
                 sink(run, {logits.data(), run.size(), model.spec().classes});
               });
}

Softmax::Softmax(std::span<const float> logits)
    : best(std::ranges::max_element(logits) - logits.begin()) {
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit} - logits[best]);
  log_total = logits[best] + std::log(total);
}

}  // namespace mqgnn
