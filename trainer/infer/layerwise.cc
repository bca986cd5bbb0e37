#include "trainer/infer/layerwise.h"

#include <mutex>

#include "common/base/chunks.h"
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

// Consecutive stretches whose costs add up to at most `most`, or just one.
std::vector<std::span<const Stretch>> GroupsOf(std::span<const Stretch> all,
                                               const std::function<int64_t(const Stretch&)>& cost,
                                               int64_t most) {
  std::vector<std::span<const Stretch>> groups;
  for (size_t begin = 0, end = 1; begin < all.size(); begin = end++) {
    for (int64_t sum = cost(all[begin]); end < all.size() && (sum += cost(all[end])) <= most;)
      ++end;
    groups.push_back(all.subspan(begin, end - begin));
  }
  return groups;
}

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
    for (const auto group : GroupsOf(stretches, std::mem_fn(&Stretch::entries), most))
      ComputeStretches(work, group);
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
    if (work.layer == 0 && shape.source_rows() == SourceRows::kPerEdge &&
        graph_.features_in_place()) {
      for (const Stretch& stretch : stretches) {
        const Block block = BlockOf(work, stretch);
        const SparseMatrix matrix = AggregationMatrix(block, shape.rule);
        const int64_t rows = stretch.positions.size();
        work.sink(stretch.positions,
                  runner_.Forward(0, {rows}, {{&matrix, InputOf(0, block.nodes, 0).view}, rows}));
      }
      return;
    }
    if (stretches.empty() || ComputeTogether(work, stretches, false)) return;
    const auto kept = [&](const Stretch& each) {
      return 4 * shape.KeptFloats(each.positions.size(), each.positions.size(), each.entries);
    };
    for (const auto group : GroupsOf(stretches, kept, work.memory / 4))
      ComputeTogether(work, group, true);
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

  // The distinct sources of some stretches. Their edges are drawn again, unless they are few.
  struct Sources {
    NodeIndex index;
    std::vector<LayerEdges> edges;
  };

  const LayerShape& ShapeOf(const LayerWork& work) const { return model_.shapes()[work.layer]; }

  std::vector<Stretch> CutStretches(const LayerWork& work) const {
    const LayerShape& shape = ShapeOf(work);
    const int64_t most_edges = options_.SamplingOf(model_, work.layer).MostEdges();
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
                       options_.SamplingOf(model_, work.layer), SourceRows::kPerEdge);
  }

  // `index` numbers the columns.
  LayerEdges EdgesOf(const LayerWork& work, const Stretch& stretch, NodeIndex& index) const {
    const LayerShape& shape = ShapeOf(work);
    const Block block = BlockOf(work, stretch);
    LayerEdges edges =
        shape.typed() ? PairsOf(block, shape) : LayerEdges{{AggregationMatrix(block, shape.rule)}};
    for (auto& entry : edges.forward.entries)
      entry.column = index.Insert(block.nodes[Index(entry.column)]);
    return edges;
  }

  // `first` get the first rows.
  Sources FindSources(const LayerWork& work, std::span<const Stretch> stretches,
                      std::span<const NodeId> first) const {
    int64_t entries = 0;
    for (const Stretch& stretch : stretches) entries += stretch.entries;
    Sources sources{.index = NodeIndex(std::min(entries, graph_.info().nodes()))};
    for (const NodeId node : first) sources.index.Insert(node);
    const int64_t entry_bytes =
        ShapeOf(work).typed() ? kBytesPerDrawnEdge : sizeof(SparseMatrix::Entry);
    const bool keep = stretches.size() == 1 || entries * entry_bytes <= work.memory / 16;
    for (const Stretch& stretch : stretches) {
      LayerEdges edges = EdgesOf(work, stretch, sources.index);
      if (keep) sources.edges.push_back(std::move(edges));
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
    for (LayerEdges& edges : sources.edges) {
      for (auto& entry : edges.forward.entries)
        entry.column = sources.index.Insert(before[Index(entry.column)]);
    }
  }

  Input InputOf(int layer, std::span<const NodeId> nodes, int64_t memory) const {
    Input input;
    if (layer > 0) {
      input.hidden = options_.below ? options_.below(nodes) : RowsOf(layer - 1, nodes, memory);
    } else if (features_.plan().form == InputPlan::Form::kTyped) {
      const Inputs typed = features_.Load(nodes);
      input.hidden =
          runner_.Encode(typed, options_.learned ? options_.learned(typed) : Array<float>());
    } else {
      input.features = features_.Load(nodes);
      input.view = input.features.types[0].view();
      return input;
    }
    input.view = {.data = input.hidden.data(), .width = model_.shapes()[layer].input_width};
    return input;
  }

  // With `chunked`, a quarter of the memory holds the sums, and a quarter one chunk of the sources.
  // Without, it returns false, having computed nothing, unless all of those fit and leave room for
  // the layers below.
  bool ComputeTogether(const LayerWork& work, std::span<const Stretch> stretches,
                       bool chunked) const {
    const LayerShape& shape = ShapeOf(work);
    PartialLayer layer(model_, work.layer, runner_);
    const int64_t first = stretches.front().positions.begin;
    const std::span<const NodeId> own =
        work.nodes.subspan(first, layer.reads_own() ? stretches.back().positions.end - first : 0);
    Sources sources = FindSources(work, stretches, own);
    if (chunked) SortSources(sources, std::ssize(own));
    const std::span<const NodeId> nodes = sources.index.nodes();
    const int64_t row_bytes =
        4 * std::max(shape.source_floats, shape.input_width) + kIndexBytesPerNode;
    const int64_t bytes = std::ssize(nodes) * row_bytes;
    if (!chunked && bytes > work.memory / 4 * (work.layer <= 1 || options_.below ? 3 : 2)) {
      WarnOfPieces(work, bytes);
      return false;
    }
    const int64_t spare = chunked ? work.memory / 2 : work.memory - bytes;
    const Input kept =
        chunked && own.empty() ? Input() : InputOf(work.layer, chunked ? own : nodes, spare);
    std::vector<PartialLayer::Sums> sums(stretches.size());
    for (const Range part :
         Chunks(std::ssize(nodes), chunked ? work.memory / 4 / row_bytes : INT64_MAX)) {
      const Input more = chunked ? InputOf(work.layer, Within(nodes, part), spare) : Input();
      layer.SetSources((chunked ? more : kept).view, part.size());
      for (size_t i = 0; i < stretches.size(); ++i) {
        const Range positions = stretches[i].positions;
        LayerEdges drawn;
        LayerEdges& all = sources.edges.empty() ? drawn = EdgesOf(work, stretches[i], sources.index)
                                                : sources.edges[i];
        SparseMatrix edges = chunked ? SliceColumns(all.forward, part) : std::move(all.forward);
        edges.columns = part.size();
        if (part.begin == 0) {
          sums[i] = {positions.size(),
                     own.empty() ? RowsView() : kept.view.From(positions.begin - first),
                     {{}, std::move(all.pairs), std::move(all.types)}};
        }
        if (part.end < std::ssize(nodes)) {
          layer.Add(sums[i], std::move(edges));
        } else {
          work.sink(positions, layer.Finish(std::exchange(sums[i], {}), std::move(edges)));
        }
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
