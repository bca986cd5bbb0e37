#include "trainer/inference/layerwise.h"

#include <mutex>

#include "common/base/log.h"
#include "common/graph/node_index.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/inference/partial_layer.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestRunBytes = int64_t{64} << 20;
constexpr int64_t kIndexBytesPerNode = 24;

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

void WarnOfPieces(const Task& task, int64_t bytes) {
  static std::once_flag warned;
  std::call_once(warned, [&] {
    LogWarning(
        "the input of layer {} takes {}, too much to keep, so inference works in pieces "
        "and repeats work; a larger --memory is faster",
        task.layer + 1, FormatBytes(bytes));
  });
}

class Layerwise {
 public:
  Layerwise(const DistGraph& graph, const Model& model, std::span<const float> weights,
            const InferenceOptions& options)
      : graph_(graph),
        model_(model),
        weights_(weights),
        options_(options),
        input_(model.input_plan()) {}

  // Passes on the layer's output, run by run.
  void Compute(const Task& task) const {
    const std::vector<Run> runs = CutRuns(task);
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
      const std::span<const Run> group = std::span(runs).subspan(begin, end - begin);
      shape.fused() ? ComputeInChunks(task, group) : void(ComputeInSteps(task, group, true));
    }
  }

 private:
  struct Input {
    FeatureRows features;
    Array<float> hidden;
    RowsView view;
  };

  // The distinct sources of some runs. Only the last run's matrix is kept; others are drawn again.
  struct Sources {
    NodeIndex index;
    SparseMatrix last_matrix;
  };

  const LayerShape& ShapeOf(const Task& task) const { return model_.shapes()[task.layer]; }

  SampleOptions SamplingOf(int layer) const {
    const int64_t hop = model_.spec().layers - 1 - layer;
    const int fanout = options_.fanouts.empty() ? kAllNeighbors : options_.fanouts[hop];
    return {.fanout = fanout,
            .key = options_.key.With(hop),
            .source_degrees = model_.spec().NeedsSourceDegrees(),
            .by_type = std::vector(model_.spec().relations.size(), fanout)};
  }

  std::vector<Run> CutRuns(const Task& task) const {
    const LayerShape& shape = ShapeOf(task);
    const int64_t most_edges = SamplingOf(task.layer).MostEdges();
    const int64_t row_bytes = 4 * (shape.fused() ? shape.aggregated_width() + shape.output_width
                                                 : shape.source_floats + shape.destination_floats);
    const int64_t limit = std::min(task.memory / 8, kLargestRunBytes);
    const Array<uint32_t> degrees = graph_.Sample(task.nodes, {.fanout = 0}).degrees;
    std::vector<Run> runs;
    for (int64_t i = 0, bytes = 0; i < degrees.size(); ++i) {
      const int64_t entries = 1 + std::min<int64_t>(degrees[i], most_edges);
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
    for (const Run& run : runs)
      sources.last_matrix = MatrixOf(task, BlockOf(task, run), sources.index);
    return sources;
  }

  template <class Use>
  void ForEachMatrix(const Task& task, std::span<const Run> runs, Sources& sources, Use use) const {
    for (const Run& run : runs.first(runs.size() - 1))
      use(run, MatrixOf(task, BlockOf(task, run), sources.index));
    use(runs.back(), sources.last_matrix);
  }

  Input InputOf(int layer, std::span<const NodeId> nodes, int64_t memory) const {
    const int64_t width = model_.shapes()[layer].input_width;
    Input input;
    if (layer == 0 && input_.form == InputPlan::Form::kTyped) {
      input.hidden = model_.Encode(
          ReadTypedRows(graph_, input_.types, nodes, input.features.remote_bytes), weights_);
      input.view = {.data = input.hidden.data(), .width = width};
      return input;
    }
    if (layer == 0) {
      input.features = graph_.LocateFeatures(nodes);
      if (!input_.scaling.empty()) PackFeatures(input_.scaling, input.features);
      input.view = {.addresses = input.features.addresses.data(), .width = width};
      return input;
    }
    input.hidden = Array<float>(std::ssize(nodes) * width);
    const RunSink keep = [&](Range run, const Array<float>& rows) {
      std::ranges::copy(rows, input.hidden.begin() + run.begin * width);
    };
    Compute({layer - 1, nodes, memory, keep});
    input.view = {.data = input.hidden.data(), .width = width};
    return input;
  }

  void Emit(const Task& task, const Run& run, SummedRows input) const {
    task.sink(run.positions, model_.ApplyLayer(task.layer, input, run.positions.size(), weights_));
  }

  // False, having computed nothing, unless all source rows fit and leave room for those below.
  bool ComputeAtOnce(const Task& task, std::span<const Run> runs) const {
    Sources sources = FindSources(task, runs);
    const std::span<const NodeId> nodes = sources.index.nodes();
    const int64_t bytes = std::ssize(nodes) * (4 * ShapeOf(task).input_width + kIndexBytesPerNode);
    if (bytes > task.memory / 4 * (task.layer <= 1 ? 3 : 2)) {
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
    NodeIndex index = FindSources(task, runs, own).index;
    const std::span<const NodeId> nodes = index.nodes();
    const int64_t row_bytes = 4 * shape.source_floats + kIndexBytesPerNode;
    const int64_t bytes =
        std::ssize(nodes) * row_bytes + std::ssize(own) * 4 * shape.destination_floats;
    if (!chunked && bytes > task.memory / 4 * (task.layer <= 1 ? 3 : 2)) {
      WarnOfPieces(task, bytes);
      return false;
    }
    const Input kept =
        InputOf(task.layer, chunked ? own : nodes, chunked ? task.memory / 2 : task.memory - bytes);
    const Rows ordinals = graph_.Read(own, kOrdinalColumn);
    PartialLayer layer(model_, task.layer, weights_,
                       {kept.view, std::ssize(own), ordinals.As<Ordinal>()});
    const int64_t chunk =
        chunked ? std::max<int64_t>(1, task.memory / 4 / row_bytes) : std::ssize(nodes);
    for (int64_t begin = 0; begin < std::ssize(nodes); begin += chunk) {
      const Range part{.begin = begin, .end = std::min(std::ssize(nodes), begin + chunk)};
      const Input more =
          chunked ? InputOf(task.layer, nodes.subspan(begin, part.size()), task.memory / 2)
                  : Input();
      layer.SetSources({(chunked ? more : kept).view, part.size()});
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
  InputPlan input_;
};

// The entries of the readout that some examples have.
std::span<const SparseMatrix::Entry> EntriesOf(const Model& model, const Seeds& seeds,
                                               Range examples) {
  const int64_t terms = model.spec().scores_links() ? 2 : 1;
  const int64_t first = seeds.readout.offsets[terms * examples.begin];
  return seeds.readout.entries.span().subspan(first,
                                              seeds.readout.offsets[terms * examples.end] - first);
}

// Passes on the outputs of some examples, a few at a time. `row_of` says where in `rows` the last
// layer's row of each of the seeds' nodes is.
template <class RowOf>
void ApplyHeads(const Model& model, std::span<const float> weights, const Seeds& seeds, Range all,
                std::span<const float> rows, RowOf row_of, int64_t memory, const LogitSink& sink) {
  const ModelSpec& spec = model.spec();
  const int64_t terms = spec.scores_links() ? 2 : 1;
  const int64_t at_once = CeilDiv(std::min(kLargestRunBytes, memory / 8) + 1,
                                  4 * (4 * spec.hidden + kIndexBytesPerNode));
  for (int64_t first = all.begin; first < all.end; first += at_once) {
    const Range examples{first, std::min(all.end, first + at_once)};
    const std::span<const int64_t> offsets =
        seeds.readout.offsets.span().subspan(terms * first, terms * examples.size() + 1);
    Aggregation piece{
        .forward = {std::ssize(rows) / spec.hidden, Array<int64_t>::CopyOf(offsets),
                    Array<SparseMatrix::Entry>::CopyOf(EntriesOf(model, seeds, examples))}};
    for (int64_t& offset : piece.forward.offsets) offset -= offsets[0];
    for (auto& entry : piece.forward.entries) entry.column = row_of(entry.column);
    sink(examples,
         {model.ApplyHead(piece, rows.data(), weights).data(), examples.size(), spec.classes});
  }
}

}  // namespace

void Infer(const DistGraph& graph, const Model& model, std::span<const float> weights,
           std::span<const NodeId> targets, const InferenceOptions& options,
           const LogitSink& sink) {
  const int last = static_cast<int>(options.layers.value_or(model.spec().layers)) - 1;
  const RunSink pass_on = [&](Range run, const Array<float>& logits) {
    sink(run, {logits.data(), run.size(), model.shapes()[last].output_width});
  };
  Layerwise(graph, model, weights, options).Compute({last, targets, options.memory, pass_on});
}

void InferOutputs(const DistGraph& graph, const Model& model, std::span<const float> weights,
                  const Seeds& seeds, const InferenceOptions& options, const LogitSink& sink) {
  const ModelSpec& spec = model.spec();
  if (spec.head == Head::kNone) return Infer(graph, model, weights, seeds.nodes, options, sink);
  // Examples are taken in groups whose nodes' rows fit in a quarter of the memory.
  const int64_t row_bytes = 4 * spec.hidden + kIndexBytesPerNode;
  const int64_t most_rows = std::max<int64_t>(1, options.memory / 4 / row_bytes);
  InferenceOptions inner = options;
  inner.memory = options.memory / 8 * 5;
  for (int64_t begin = 0, end = 0; begin < seeds.count; begin = end) {
    NodeIndex index(seeds.nodes.size());
    for (; end < seeds.count && std::ssize(index.nodes()) < most_rows; ++end) {
      for (const auto& entry : EntriesOf(model, seeds, {end, end + 1}))
        index.Insert(seeds.nodes[Index(entry.column)]);
    }
    Array<float> rows(std::ssize(index.nodes()) * spec.hidden);
    Infer(graph, model, weights, index.nodes(), inner,
          [&](Range run, MatrixView<const float> some) {
            std::copy_n(some.data, some.rows * spec.hidden, &rows[run.begin * spec.hidden]);
          });
    const auto row_of = [&](Row seed) { return index.Insert(seeds.nodes[Index(seed)]); };
    ApplyHeads(model, weights, seeds, {begin, end}, rows, row_of, options.memory, sink);
  }
}

void OutputsFromRows(const Model& model, std::span<const float> weights, const Seeds& seeds,
                     std::span<const float> rows, int64_t memory, const LogitSink& sink) {
  const Range all{0, seeds.count};
  if (model.spec().head == Head::kNone)
    return sink(all, {rows.data(), seeds.count, model.spec().classes});
  ApplyHeads(model, weights, seeds, all, rows, std::identity(), memory, sink);
}

}  // namespace mqgnn
