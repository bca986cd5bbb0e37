#include "trainer/infer/layerwise.h"

#include <mutex>

#include "common/base/log.h"
#include "common/graph/node_index.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/data/row_source.h"
#include "trainer/infer/partial_layer.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestRunBytes = int64_t{64} << 20;
constexpr int64_t kDegreesAtOnce = 1 << 16;

// Consecutive destinations whose edges are in memory together.
struct Run {
  Range positions;
  int64_t entries = 0;  // Edges and destinations.
};

using RunSink = std::function<void(Range, Array<float>)>;

// One layer's work for some nodes, within `memory`.
struct Task {
  int layer;
  std::span<const NodeId> nodes;
  int64_t memory;
  const RunSink& sink;
};

class Layerwise {
 public:
  Layerwise(const DistGraph& graph, const Model& model, std::span<const float> weights,
            const InferenceOptions& options)
      : graph_(graph),
        model_(model),
        weights_(weights),
        options_(options),
        features_(graph, model.input_plan()),
        runner_(model, weights) {}

  // Passes on the layer's output, run by run.
  void Compute(const Task& task) const {
    const std::vector<Run> runs = CutRuns(task);
    // Where a source row costs no computation, the index of the sources is bounded too.
    const int64_t most = task.memory / 8 / kIndexBytesPerNode;
    if (most >= graph_.info().nodes() || (task.layer > 0 && !options_.below))
      return ComputeRuns(task, runs);
    for (size_t begin = 0, end = 1; begin < runs.size(); begin = end++) {
      for (int64_t entries = runs[begin].entries;
           end < runs.size() && entries + runs[end].entries <= most;)
        entries += runs[end++].entries;
      ComputeRuns(task, std::span(runs).subspan(begin, end - begin));
    }
  }

  Array<float> RowsOf(int layer, std::span<const NodeId> nodes, int64_t memory) const {
    const int64_t width = model_.shapes()[layer].output_width;
    Array<float> all(std::ssize(nodes) * width);
    const RunSink keep = [&](Range run, const Array<float>& rows) {
      std::ranges::copy(rows, all.begin() + run.begin * width);
    };
    Compute({layer, nodes, memory, keep});
    return all;
  }

 private:
  void ComputeRuns(const Task& task, std::span<const Run> runs) const {
    const LayerShape& shape = ShapeOf(task);
    if (shape.fused() && task.layer == 0 && graph_.all_mapped() &&
        graph_.info().GetColumn(kFeatureColumn).dtype != kFloat16Type) {
      for (const Run& run : runs) {
        const Block block = BlockOf(task, run);
        const SparseMatrix matrix = MatrixOf(task, block);
        Emit(task, run, {&matrix, InputOf(0, block.nodes, 0).view});
      }
      return;
    }
    if (runs.empty() ||
        (shape.fused() ? ComputeAtOnce(task, runs) : ComputeInSteps(task, runs, false)))
      return;
    const int64_t kept =
        shape.fused() ? shape.aggregated_width() : shape.source_floats + shape.destination_floats;
    const int64_t most_rows = task.memory / 4 / (4 * kept);
    for (size_t begin = 0, end = 1; begin < runs.size(); begin = end++) {
      const int64_t first = runs[begin].positions.begin;
      while (end < runs.size() && runs[end].positions.end - first <= most_rows) ++end;
      const std::span<const Run> group = runs.subspan(begin, end - begin);
      shape.fused() ? ComputeInChunks(task, group) : void(ComputeInSteps(task, group, true));
    }
  }

  void WarnOfPieces(const Task& task, int64_t bytes) const {
    static std::once_flag warned;
    if (task.layer == 0 || options_.below) return;
    std::call_once(warned, [&] {
      LogWarning(
          "the input of layer {} takes {}, too much to keep, so inference works in pieces "
          "and repeats work; a larger --memory is faster",
          task.layer + 1, FormatBytes(bytes));
    });
  }

  struct Input {
    Inputs features;
    Array<float> hidden;
    RowsView view;
  };

  // The distinct sources of some runs. Their matrices are drawn again, unless they are small.
  struct Sources {
    NodeIndex index;
    std::vector<SparseMatrix> matrices;
  };

  const LayerShape& ShapeOf(const Task& task) const { return model_.shapes()[task.layer]; }

  SampleOptions SamplingOf(int layer) const { return options_.SamplingOf(model_, layer); }

  std::vector<Run> CutRuns(const Task& task) const {
    const LayerShape& shape = ShapeOf(task);
    const int64_t most_edges = SamplingOf(task.layer).MostEdges();
    const int64_t row_bytes = 4 * (shape.fused() ? shape.aggregated_width() + shape.output_width
                                                 : shape.source_floats + shape.destination_floats);
    const int64_t limit = std::min(task.memory / 8, kLargestRunBytes);
    Array<uint32_t> degrees;
    std::vector<Run> runs;
    for (int64_t i = 0, bytes = 0; i < std::ssize(task.nodes); ++i) {
      if (i % kDegreesAtOnce == 0) {
        const int64_t count = std::min(kDegreesAtOnce, std::ssize(task.nodes) - i);
        degrees = graph_.Sample(task.nodes.subspan(i, count), {.fanout = 0}).degrees;
      }
      const int64_t entries = 1 + std::min<int64_t>(degrees[i % kDegreesAtOnce], most_edges);
      const int64_t more = entries * kBytesPerDrawnEdge + row_bytes;
      if (runs.empty() || bytes + more > limit) {
        runs.push_back({.positions = {i, i}});
        bytes = 0;
      }
      ++runs.back().positions.end;
      runs.back().entries += entries;
      bytes += more;
    }
    return runs;
  }

  Block BlockOf(const Task& task, const Run& run) const {
    return SampleBlock(graph_, task.nodes.subspan(run.positions.begin, run.positions.size()),
                       SamplingOf(task.layer), SourceRows::kPerEdge);
  }

  SparseMatrix MatrixOf(const Task& task, const Block& block) const {
    return AggregationMatrix(block, ShapeOf(task).rule, Order::kAggregateFirst);
  }

  // With columns as `index` numbers them.
  SparseMatrix MatrixOf(const Task& task, const Block& block, NodeIndex& index) const {
    SparseMatrix matrix = MatrixOf(task, block);
    for (auto& entry : matrix.entries)
      entry.column = index.Insert(block.nodes[Index(entry.column)]);
    matrix.columns = std::ssize(index.nodes());
    return matrix;
  }

  // `first` get the first rows.
  Sources FindSources(const Task& task, std::span<const Run> runs,
                      std::span<const NodeId> first = {}) const {
    int64_t entries = 0;
    for (const Run& run : runs) entries += run.entries;
    Sources sources{.index = NodeIndex(std::min(entries, graph_.info().nodes()))};
    for (const NodeId node : first) sources.index.Insert(node);
    const bool keep =
        ShapeOf(task).fused() &&
        (runs.size() == 1 || entries * int64_t{sizeof(SparseMatrix::Entry)} <= task.memory / 16);
    for (const Run& run : runs) {
      SparseMatrix matrix = MatrixOf(task, BlockOf(task, run), sources.index);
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
  void ForEachMatrix(const Task& task, std::span<const Run> runs, Sources& sources, Use use) const {
    for (size_t i = 0; i < runs.size(); ++i) {
      sources.matrices.empty() ? use(runs[i], MatrixOf(task, BlockOf(task, runs[i]), sources.index))
                               : use(runs[i], sources.matrices[i]);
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

  void Emit(const Task& task, const Run& run, SummedRows input) const {
    task.sink(run.positions,
              runner_.Forward(task.layer, {run.positions.size()}, {input, run.positions.size()}));
  }

  // False, having computed nothing, unless all source rows fit and leave room for those below.
  bool ComputeAtOnce(const Task& task, std::span<const Run> runs) const {
    Sources sources = FindSources(task, runs);
    const std::span<const NodeId> nodes = sources.index.nodes();
    const int64_t bytes = std::ssize(nodes) * (4 * ShapeOf(task).input_width + kIndexBytesPerNode);
    if (bytes > task.memory / 4 * (task.layer <= 1 || options_.below ? 3 : 2)) {
      WarnOfPieces(task, bytes);
      return false;
    }
    const Input input = InputOf(task.layer, nodes, task.memory - bytes);
    ForEachMatrix(task, runs, sources, [&](const Run& run, const SparseMatrix& matrix) {
      Emit(task, run, {&matrix, input.view});
    });
    return true;
  }

  // A quarter of the memory holds the sums, and a quarter one chunk of the sources.
  void ComputeInChunks(const Task& task, std::span<const Run> runs) const {
    const LayerShape& shape = ShapeOf(task);
    const int64_t first = runs.front().positions.begin;
    Array<float> sums((runs.back().positions.end - first) * shape.aggregated_width(), 0);
    const auto sums_of = [&](const Run& run) {
      return &sums[(run.positions.begin - first) * shape.aggregated_width()];
    };
    Sources sources = FindSources(task, runs);
    SortSources(sources, 0);
    const std::span<const NodeId> nodes = sources.index.nodes();
    const int64_t chunk = std::max<int64_t>(1, task.memory / 4 / (4 * shape.input_width));
    for (int64_t begin = 0; begin < std::ssize(nodes); begin += chunk) {
      const Range part{.begin = begin, .end = std::min(std::ssize(nodes), begin + chunk)};
      const Input input = InputOf(task.layer, nodes.subspan(begin, part.size()), task.memory / 2);
      ForEachMatrix(task, runs, sources, [&](const Run& run, const SparseMatrix& matrix) {
        SparseProduct(SliceColumns(matrix, part), input.view, sums_of(run), Output::kAdd);
      });
    }
    for (const Run& run : runs) {
      Emit(task, run, {.rows = {.data = sums_of(run), .width = shape.aggregated_width()}});
    }
  }

  // For a layer that is not fused. Unless `chunked`, it gives up as ComputeAtOnce does.
  bool ComputeInSteps(const Task& task, std::span<const Run> runs, bool chunked) const {
    const LayerShape& shape = ShapeOf(task);
    const int64_t first = runs.front().positions.begin;
    const std::span<const NodeId> own =
        task.nodes.subspan(first, runs.back().positions.end - first);
    Sources sources = FindSources(task, runs, own);
    if (chunked) SortSources(sources, std::ssize(own));
    NodeIndex& index = sources.index;
    const std::span<const NodeId> nodes = index.nodes();
    const int64_t row_bytes = 4 * shape.source_floats + kIndexBytesPerNode;
    const int64_t bytes =
        std::ssize(nodes) * row_bytes + std::ssize(own) * 4 * shape.destination_floats;
    if (!chunked && bytes > task.memory / 4 * (task.layer <= 1 || options_.below ? 3 : 2)) {
      WarnOfPieces(task, bytes);
      return false;
    }
    const Input kept =
        InputOf(task.layer, chunked ? own : nodes, chunked ? task.memory / 2 : task.memory - bytes);
    const Rows ordinals = graph_.Read(own, kOrdinalColumn);
    PartialLayer layer(model_, task.layer, weights_, ordinals.As<Ordinal>(), kept.view);
    const int64_t chunk =
        chunked ? std::max<int64_t>(1, task.memory / 4 / row_bytes) : std::ssize(nodes);
    for (int64_t begin = 0; begin < std::ssize(nodes); begin += chunk) {
      const Range part{.begin = begin, .end = std::min(std::ssize(nodes), begin + chunk)};
      const Input more =
          chunked ? InputOf(task.layer, nodes.subspan(begin, part.size()), task.memory / 2)
                  : Input();
      layer.SetSources((chunked ? more : kept).view, part.size());
      for (const Run& run : runs) {
        const Block block = BlockOf(task, run);
        layer.AddEdges(run.positions.begin - first, [&](int relation) {
          return SliceColumns(shape.relations > 0 ? MatrixOf(task, block.OfType(relation), index)
                                                  : MatrixOf(task, block, index),
                              part);
        });
      }
    }
    for (const Run& run : runs) {
      task.sink(run.positions,
                layer.Finish({run.positions.begin - first, run.positions.end - first}));
    }
    return true;
  }

  const DistGraph& graph_;
  const Model& model_;
  std::span<const float> weights_;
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
  const RunSink pass_on = [&](Range run, const Array<float>& logits) {
    sink(run, {logits.data(), run.size(), model.shapes()[last].output_width});
  };
  Layerwise(graph, model, weights, options).Compute({last, targets, options.memory, pass_on});
}

}  // namespace mqgnn
