#include "trainer/infer/layerwise.h"

#include <mutex>

#include "common/base/log.h"
#include "common/graph/node_index.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/data/row_source.h"
#include "trainer/infer/partial_layer.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestStretchBytes = int64_t{64} << 20;
constexpr int64_t kDegreesAtOnce = 1 << 16;

// Consecutive destinations whose edges are in memory together.
struct Stretch {
  Range positions;
  int64_t entries = 0;  // Edges and destinations.
};

using StretchSink = std::function<void(Range, Array<float>)>;

// One layer's work for some nodes, within `memory`.
struct LayerWork {
  int layer;
  std::span<const NodeId> nodes;
  int64_t memory;
  const StretchSink& sink;
};

class Layerwise {
 public:
  Layerwise(const DistGraph& graph, const Model& model, std::span<const float> weights,
            const InferenceOptions& options)
      : graph_(graph),
        model_(model),
        options_(options),
        features_(graph, model.input_plan()),
        runner_(model, weights) {}

  // Passes on the layer's output, stretch by stretch.
  void Compute(const LayerWork& work) const {
    const std::vector<Stretch> stretches = CutStretches(work);
    // Where a source row costs no computation, the index of the sources is bounded too.
    const int64_t most = work.memory / 8 / kIndexBytesPerNode;
    if (most >= graph_.info().nodes() || (work.layer > 0 && !options_.below))
      return ComputeStretches(work, stretches);
    for (size_t begin = 0, end = 1; begin < stretches.size(); begin = end++) {
      for (int64_t entries = stretches[begin].entries;
           end < stretches.size() && entries + stretches[end].entries <= most;)
        entries += stretches[end++].entries;
      ComputeStretches(work, std::span(stretches).subspan(begin, end - begin));
    }
  }

  Array<float> RowsOf(int layer, std::span<const NodeId> nodes, int64_t memory) const {
    const int64_t width = model_.shapes()[layer].output_width;
    Array<float> all(std::ssize(nodes) * width);
    const StretchSink keep = [&](Range stretch, const Array<float>& rows) {
      std::ranges::copy(rows, all.begin() + stretch.begin * width);
    };
    Compute({layer, nodes, memory, keep});
    return all;
  }

 private:
  void ComputeStretches(const LayerWork& work, std::span<const Stretch> stretches) const {
    const LayerShape& shape = ShapeOf(work);
    if (shape.fused() && work.layer == 0 && graph_.all_mapped() &&
        graph_.info().GetColumn(kFeatureColumn).dtype != kFloat16Type) {
      for (const Stretch& stretch : stretches) {
        const Block block = BlockOf(work, stretch);
        const SparseMatrix matrix = MatrixOf(work, block);
        Emit(work, stretch, {&matrix, InputOf(0, block.nodes, 0).view});
      }
      return;
    }
    if (stretches.empty() ||
        (shape.fused() ? ComputeAtOnce(work, stretches) : ComputeInSteps(work, stretches, false)))
      return;
    const auto kept = [&](const Stretch& stretch) {
      const int64_t rows = stretch.positions.size();
      return 4 * (shape.fused() ? rows * shape.aggregated_width()
                                : shape.Floats(rows, rows, stretch.entries));
    };
    for (size_t begin = 0, end = 1; begin < stretches.size(); begin = end++) {
      for (int64_t bytes = kept(stretches[begin]);
           end < stretches.size() && (bytes += kept(stretches[end])) <= work.memory / 4;)
        ++end;
      const std::span<const Stretch> group = stretches.subspan(begin, end - begin);
      shape.fused() ? ComputeInChunks(work, group) : void(ComputeInSteps(work, group, true));
    }
  }

  void WarnOfPieces(const LayerWork& work, int64_t bytes) const {
    static std::once_flag warned;
    if (work.layer == 0 || options_.below) return;
    std::call_once(warned, [&] {
      LogWarning(
          "the input of layer {} takes {}, too much to keep, so inference works in pieces "
          "and repeats work; a larger --memory is faster",
          work.layer + 1, FormatBytes(bytes));
    });
  }

  struct Input {
    Inputs features;
    Array<float> hidden;
    RowsView view;
  };

  // The distinct sources of some stretches. Their matrices are drawn again, unless they are small.
  struct Sources {
    NodeIndex index;
    std::vector<SparseMatrix> matrices;
  };

  const LayerShape& ShapeOf(const LayerWork& work) const { return model_.shapes()[work.layer]; }

  SampleOptions SamplingOf(int layer) const { return options_.SamplingOf(model_, layer); }

  std::vector<Stretch> CutStretches(const LayerWork& work) const {
    const LayerShape& shape = ShapeOf(work);
    const int64_t most_edges = SamplingOf(work.layer).MostEdges();
    // Where sources are computed anew for each stretch, there should be few.
    const int64_t limit =
        shape.relations.spreads ? work.memory / 4 : std::min(work.memory / 8, kLargestStretchBytes);
    const auto bytes = [&](int64_t rows, int64_t entries) {
      return entries * kBytesPerDrawnEdge +
             4 * (shape.Floats(rows, rows, 0) +
                  shape.relations.Floats(rows, graph_.info().nodes(), entries));
    };
    Array<uint32_t> degrees;
    std::vector<Stretch> stretches;
    for (int64_t i = 0; i < std::ssize(work.nodes); ++i) {
      if (i % kDegreesAtOnce == 0) {
        const int64_t count = std::min(kDegreesAtOnce, std::ssize(work.nodes) - i);
        degrees = graph_.Sample(work.nodes.subspan(i, count), {.fanout = 0}).degrees;
      }
      const int64_t entries = 1 + std::min<int64_t>(degrees[i % kDegreesAtOnce], most_edges);
      if (stretches.empty() ||
          bytes(stretches.back().positions.size() + 1, stretches.back().entries + entries) > limit)
        stretches.push_back({.positions = {i, i}});
      ++stretches.back().positions.end;
      stretches.back().entries += entries;
    }
    return stretches;
  }

  Block BlockOf(const LayerWork& work, const Stretch& stretch) const {
    return SampleBlock(graph_,
                       work.nodes.subspan(stretch.positions.begin, stretch.positions.size()),
                       SamplingOf(work.layer), SourceRows::kPerEdge);
  }

  SparseMatrix MatrixOf(const LayerWork& work, const Block& block) const {
    return AggregationMatrix(block, ShapeOf(work).rule, Order::kAggregateFirst);
  }

  // Has `index` number the columns of a block's matrix.
  static SparseMatrix Indexed(SparseMatrix matrix, const Block& block, NodeIndex& index) {
    for (auto& entry : matrix.entries)
      entry.column = index.Insert(block.nodes[Index(entry.column)]);
    matrix.columns = std::ssize(index.nodes());
    return matrix;
  }

  SparseMatrix MatrixOf(const LayerWork& work, const Block& block, NodeIndex& index) const {
    return Indexed(MatrixOf(work, block), block, index);
  }

  // `first` get the first rows.
  Sources FindSources(const LayerWork& work, std::span<const Stretch> stretches,
                      std::span<const NodeId> first = {}) const {
    int64_t entries = 0;
    for (const Stretch& stretch : stretches) entries += stretch.entries;
    Sources sources{.index = NodeIndex(std::min(entries, graph_.info().nodes()))};
    for (const NodeId node : first) sources.index.Insert(node);
    const bool keep = ShapeOf(work).fused() &&
                      (stretches.size() == 1 ||
                       entries * int64_t{sizeof(SparseMatrix::Entry)} <= work.memory / 16);
    for (const Stretch& stretch : stretches) {
      SparseMatrix matrix = MatrixOf(work, BlockOf(work, stretch), sources.index);
      if (keep) sources.matrices.push_back(std::move(matrix));
    }
    return sources;
  }

  // Numbers all but the `first` by id, so that a chunk of stored rows lies together.
  void SortSources(Sources& sources, int64_t first) const {
    if (!options_.below) return;
    const Array<NodeId> before = sources.index.TakeNodes();
    Array<NodeId> sorted = Array<NodeId>::CopyOf(before);
    std::sort(sorted.begin() + first, sorted.end());
    sources.index = NodeIndex(sorted.size());
    for (const NodeId node : sorted) sources.index.Insert(node);
    for (SparseMatrix& matrix : sources.matrices) {
      for (auto& entry : matrix.entries)
        entry.column = sources.index.Insert(before[Index(entry.column)]);
    }
  }

  template <class Use>
  void ForEachMatrix(const LayerWork& work, std::span<const Stretch> stretches, Sources& sources,
                     Use use) const {
    for (size_t i = 0; i < stretches.size(); ++i) {
      sources.matrices.empty()
          ? use(stretches[i], MatrixOf(work, BlockOf(work, stretches[i]), sources.index))
          : use(stretches[i], sources.matrices[i]);
    }
  }

  Input InputOf(int layer, std::span<const NodeId> nodes, int64_t memory) const {
    Input input;
    if (layer > 0) {
      input.hidden = options_.below ? options_.below(nodes) : RowsOf(layer - 1, nodes, memory);
    } else if (features_.plan().form == InputPlan::Form::kTyped) {
      const Inputs typed = features_.Load(nodes);
      input.hidden =
          runner_.Encode(typed, options_.learned ? options_.learned(typed).data() : nullptr);
    } else {
      input.features = features_.Load(nodes);
      input.view = input.features.types[0].view();
      return input;
    }
    input.view = {.data = input.hidden.data(), .width = model_.shapes()[layer].input_width};
    return input;
  }

  void Emit(const LayerWork& work, const Stretch& stretch, SummedRows input) const {
    work.sink(stretch.positions, runner_.Forward(work.layer, {stretch.positions.size()},
                                                 {input, stretch.positions.size()}));
  }

  // False, having computed nothing, unless all source rows fit and leave room for those below.
  bool ComputeAtOnce(const LayerWork& work, std::span<const Stretch> stretches) const {
    Sources sources = FindSources(work, stretches);
    const std::span<const NodeId> nodes = sources.index.nodes();
    const int64_t bytes = std::ssize(nodes) * (4 * ShapeOf(work).input_width + kIndexBytesPerNode);
    if (bytes > work.memory / 4 * (work.layer <= 1 || options_.below ? 3 : 2)) {
      WarnOfPieces(work, bytes);
      return false;
    }
    const Input input = InputOf(work.layer, nodes, work.memory - bytes);
    ForEachMatrix(work, stretches, sources,
                  [&](const Stretch& stretch, const SparseMatrix& matrix) {
                    Emit(work, stretch, {&matrix, input.view});
                  });
    return true;
  }

  // A quarter of the memory holds the sums, and a quarter one chunk of the sources.
  void ComputeInChunks(const LayerWork& work, std::span<const Stretch> stretches) const {
    const LayerShape& shape = ShapeOf(work);
    const int64_t first = stretches.front().positions.begin;
    Array<float> sums((stretches.back().positions.end - first) * shape.aggregated_width(), 0);
    const auto sums_of = [&](const Stretch& stretch) {
      return &sums[(stretch.positions.begin - first) * shape.aggregated_width()];
    };
    Sources sources = FindSources(work, stretches);
    SortSources(sources, 0);
    const std::span<const NodeId> nodes = sources.index.nodes();
    const int64_t chunk = std::max<int64_t>(1, work.memory / 4 / (4 * shape.input_width));
    for (int64_t begin = 0; begin < std::ssize(nodes); begin += chunk) {
      const Range part{.begin = begin, .end = std::min(std::ssize(nodes), begin + chunk)};
      const Input input = InputOf(work.layer, nodes.subspan(begin, part.size()), work.memory / 2);
      ForEachMatrix(
          work, stretches, sources, [&](const Stretch& stretch, const SparseMatrix& matrix) {
            SparseProduct(SliceColumns(matrix, part), input.view, sums_of(stretch), Output::kAdd);
          });
    }
    for (const Stretch& stretch : stretches) {
      Emit(work, stretch, {.rows = {.data = sums_of(stretch), .width = shape.aggregated_width()}});
    }
  }

  // For a layer that is not fused. Unless `chunked`, it gives up as ComputeAtOnce does.
  bool ComputeInSteps(const LayerWork& work, std::span<const Stretch> stretches,
                      bool chunked) const {
    const LayerShape& shape = ShapeOf(work);
    const int64_t first = stretches.front().positions.begin;
    const std::span<const NodeId> own =
        work.nodes.subspan(first, stretches.back().positions.end - first);
    Sources sources = FindSources(work, stretches, own);
    if (chunked) SortSources(sources, std::ssize(own));
    NodeIndex& index = sources.index;
    const std::span<const NodeId> nodes = index.nodes();
    const int64_t row_bytes = 4 * shape.source_floats + kIndexBytesPerNode;
    const int64_t bytes =
        std::ssize(nodes) * row_bytes + std::ssize(own) * 4 * shape.destination_floats;
    if (!chunked && bytes > work.memory / 4 * (work.layer <= 1 || options_.below ? 3 : 2)) {
      WarnOfPieces(work, bytes);
      return false;
    }
    const Input kept =
        InputOf(work.layer, chunked ? own : nodes, chunked ? work.memory / 2 : work.memory - bytes);
    const Rows ordinals = graph_.Read(own, kOrdinalColumn);
    PartialLayer layer(model_, work.layer, runner_);
    std::vector<PartialLayer::Sums> sums(stretches.size());
    const int64_t chunk =
        chunked ? std::max<int64_t>(1, work.memory / 4 / row_bytes) : std::ssize(nodes);
    for (int64_t begin = 0; begin < std::ssize(nodes); begin += chunk) {
      const Range part{.begin = begin, .end = std::min(std::ssize(nodes), begin + chunk)};
      const Input more =
          chunked ? InputOf(work.layer, nodes.subspan(begin, part.size()), work.memory / 2)
                  : Input();
      layer.SetSources((chunked ? more : kept).view, part.size());
      for (size_t i = 0; i < stretches.size(); ++i) {
        const Range positions = stretches[i].positions;
        const Block block = BlockOf(work, stretches[i]);
        LayerEdges layout =
            shape.typed() ? PairsOf(block, shape) : LayerEdges{{.forward = MatrixOf(work, block)}};
        SparseMatrix edges = Indexed(std::move(layout.forward), block, index);
        if (begin == 0) {
          sums[i] =
              layer.Begin(ordinals.As<Ordinal>().subspan(positions.begin - first, positions.size()),
                          kept.view.From(positions.begin - first), std::move(layout));
        }
        layer.AddEdges(sums[i], chunked ? SliceColumns(edges, part) : std::move(edges));
        if (part.end == std::ssize(nodes))
          work.sink(positions, layer.Finish(std::exchange(sums[i], {})));
      }
    }
    return true;
  }

  const DistGraph& graph_;
  const Model& model_;
  const InferenceOptions& options_;
  RowSource features_;
  mutable Runner runner_;
};

}  // namespace

void InferenceOptions::RequireFanouts(std::span<const int> fanouts, int64_t layers,
                                      std::string_view name) {
  if (fanouts.empty() || std::ssize(fanouts) == layers) return;
  throw InputError("{} needs a number for each layer, and the model has {}", name,
                   FormatCount(layers, "layer"));
}

SampleOptions InferenceOptions::SamplingOf(const Model& model, int layer) const {
  const ModelSpec& spec = model.spec();
  const Reach& reach = model.calibration().reach;
  const int64_t hop = spec.layers - 1 - layer;
  const auto fanout_of = [&](size_t relation) {
    const int asked = fanouts.empty() ? kAllNeighbors : fanouts[hop];
    const int most = reach.fanouts.empty() ? kAllNeighbors : reach.fanouts[hop][relation];
    return std::min(asked, most) < 0 ? std::max(asked, most) : std::min(asked, most);
  };
  SampleOptions options{.fanout = fanout_of(0),
                        .key = key.With(hop),
                        .source_degrees = spec.NeedsSourceDegrees(),
                        .draw = reach.by_weight ? Draw::kByWeight : Draw::kUniform};
  while (options.by_type.size() < spec.relations.size())
    options.by_type.push_back(fanout_of(options.by_type.size()));
  return options;
}

int64_t LayersOfVectors(const ModelSpec& spec) {
  const int64_t layers = spec.layers - (spec.head == Head::kNone ? 1 : 0);
  if (layers == 0) throw InputError("the model has no hidden layer, and so no embeddings");
  return layers;
}

Array<float> InferRows(const DistGraph& graph, const Model& model, std::span<const float> weights,
                       std::span<const NodeId> targets, const InferenceOptions& options) {
  const int last = static_cast<int>(options.layers.value_or(model.spec().layers)) - 1;
  return Layerwise(graph, model, weights, options).RowsOf(last, targets, options.memory);
}

void Infer(const DistGraph& graph, const Model& model, std::span<const float> weights,
           std::span<const NodeId> targets, const InferenceOptions& options,
           const LogitSink& sink) {
  const int last = static_cast<int>(options.layers.value_or(model.spec().layers)) - 1;
  const StretchSink pass_on = [&](Range stretch, const Array<float>& logits) {
    sink(stretch, {logits.data(), stretch.size(), model.shapes()[last].output_width});
  };
  Layerwise(graph, model, weights, options).Compute({last, targets, options.memory, pass_on});
}

}  // namespace mqgnn
