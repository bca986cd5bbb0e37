// The CPU kernels behind mqgnn.nn.

#include <dlfcn.h>

#include "common/base/host.h"
#include "common/base/parallel.h"
#include "common/kernels/attention.h"
#include "common/kernels/chain.h"
#include "python/binding/bindings.h"
#include "python/binding/feed.h"
#include "python/binding/weighing.h"

namespace mqgnn {
namespace {

using HeldLayer = Held<LayerGraph>;
using Floats = Given<float, 2>;
using Released = nb::gil_scoped_release;

// Rows that a kernel reads, and what keeps them alive.
struct KernelRows {
  RowsView view;
  int64_t count = 0;
  Floats array;
  std::shared_ptr<Delivery> batch;
};

KernelRows RowsOfArray(const Floats& array) {
  return {{.data = array.data(), .width = static_cast<int64_t>(array.shape(1))},
          static_cast<int64_t>(array.shape(0)),
          array};
}

KernelRows RowsOfBatch(const Held<Delivery>& batch) {
  if (batch->buffer) throw Error("the batch's rows are on a GPU");
  const InputRows& rows = batch->in_place.types.at(0);
  return {rows.view(), rows.addresses.size(), {}, batch.shared};
}

HeldLayer WholeGraph(const Given<int64_t, 2>& given, int64_t sources, int64_t destinations) {
  RequireSize(given.shape(0), 2, "rows of edge_index");
  const Released released;
  const auto edges = static_cast<int64_t>(given.shape(1));
  const int64_t* from = given.data();
  const int64_t* to = from + edges;
  Block block{.nodes = Array<NodeId>(Narrow<int32_t>(sources, "the number of nodes")),
              .ordinals = Array<Ordinal>(destinations),
              .degrees = Array<uint32_t>(std::max(sources, destinations), 0),
              .offsets = Array<int64_t>(destinations + 1, 0),
              .sources = Array<Row>(edges),
              .source_degrees = Array<uint32_t>(edges)};
  if (destinations > sources) throw InputError("the destinations must be the first of the sources");
  for (int64_t e = 0; e < edges; ++e) {
    if (from[e] < 0 || from[e] >= sources || to[e] < 0 || to[e] >= destinations)
      throw InputError("edge {} leads from {} to {}, among {} nodes", e, from[e], to[e], sources);
    ++block.degrees[to[e]];
  }
  for (int64_t d = 0; d < destinations; ++d) {
    block.ordinals[d] = Ordinal{d};
    block.offsets[d + 1] = block.offsets[d] + block.degrees[d];
  }
  Array<int64_t> next = Array<int64_t>::CopyOf(block.offsets);
  for (int64_t e = 0; e < edges; ++e) {
    block.source_degrees[next[to[e]]] = block.degrees[from[e]];
    block.sources[next[to[e]]++] = static_cast<Row>(from[e]);
  }
  return {std::make_shared<LayerGraph>(std::move(block), std::nullopt)};
}

Weighing Weigh(const HeldLayer& layer, AggregationRule rule) {
  const Block& block = layer->drawn();
  if (rule == AggregationRule::kSymmetric && block.source_degrees.size() != block.num_edges())
    throw InputError("GCN needs the sources' degrees, and these blocks were drawn without them");
  return {layer, rule};
}

Numpy Multiply(const Weighing& weighing, bool transposed, const KernelRows& rows) {
  Array<float> out;
  int64_t count = 0;
  {
    const Released released;
    const SparseMatrix& matrix = transposed ? weighing.backward() : weighing.forward();
    RequireSize(rows.count, matrix.columns, "rows to aggregate");
    count = matrix.rows();
    out = Array<float>(count * rows.view.width);
    SparseProduct(matrix, rows.view, out.data());
  }
  return ViewOf(out, {count, rows.view.width});
}

// The offsets, columns and weights.
std::tuple<Numpy, Numpy, Numpy> EntriesOf(const Weighing& weighing) {
  const SparseMatrix& matrix = weighing.forward();
  Array<int64_t> columns(matrix.entries.size());
  Array<float> weights(matrix.entries.size());
  for (int64_t i = 0; const auto [column, weight] : matrix.entries) {
    columns[i] = Index(column);
    weights[i++] = weight;
  }
  return {ViewOf(matrix.offsets), ViewOf(columns), ViewOf(weights)};
}

Dropout DropoutOf(const Weighing& weighing, float rate, uint64_t seed) {
  return weighing.layer->DropoutOf(rate, seed, weighing.layer->block().ordinals);
}

// Activation's threshold, and both halves of its key for each destination.
std::tuple<uint32_t, Numpy> DropoutKeys(const Weighing& weighing, float rate, uint64_t seed) {
  const Activation activation(DropoutOf(weighing, rate, seed));
  const int64_t rows = weighing.layer->block().num_destinations();
  Array<int32_t> halves(2 * rows);
  for (int64_t row = 0; row < rows; ++row) {
    halves[2 * row] = static_cast<int32_t>(activation.RowKey(row));
    halves[2 * row + 1] = static_cast<int32_t>(activation.RowKey(row) >> 32);
  }
  return {activation.threshold(), ViewOf(halves, {rows, 2})};
}

// One forward pass of a hidden layer, with what its backward pass needs.
class HiddenPass {
 public:
  // `rows` are the block's sources, or with `summed` their aggregation.
  HiddenPass(const Weighing& weighing, const KernelRows& rows, bool summed, const Floats& weight,
             const Given<float>& bias, float dropout, uint64_t seed)
      : weighing_(weighing), weight_(weight), rows_(summed ? rows : KernelRows()) {
    count_ = weighing.layer->block().num_destinations();
    layer_ = {.input = {{summed ? nullptr : &weighing.forward(), rows.view}, summed},
              .rows = count_,
              .inputs = static_cast<int64_t>(weight.shape(1)),
              .outputs = static_cast<int64_t>(weight.shape(0)),
              .weight = {weight.data()},
              .bias = {bias.data()},
              .dropout = DropoutOf(weighing, dropout, seed)};
    const int terms = TermsOf(weighing.rule);
    RequireSize(rows.view.width * (summed ? 1 : terms), layer_.inputs, "values for each node");
    RequireSize(bias.size(), layer_.outputs, "biases");
    const Released released;
    RequireSize(rows.count, summed ? count_ : weighing.forward().columns, "input rows");
    output_ = Array<float>(count_ * layer_.outputs);
    RunChain(Chain::Of(layer_), output_.data(), &kept_);
  }

  Numpy TakeOutput() { return ViewOf(std::exchange(output_, {}), {count_, layer_.outputs}); }

  // The gradients of the weight, the bias and any sums. `above` is that of the output, or of its
  // aggregation by `next`.
  std::tuple<Numpy, Numpy, Numpy> Backward(const Floats& above,
                                           const std::optional<Weighing>& next) {
    const bool summed = rows_.array.is_valid();
    Array<float> weight(layer_.outputs * layer_.inputs, 0);
    Array<float> bias(layer_.outputs, 0);
    Array<float> input(summed ? count_ * layer_.inputs : 0);
    {
      const Released released;
      const SparseMatrix* matrix = next ? &next->backward() : nullptr;
      RequireSize(next ? matrix->rows() : count_, count_, "sources of the next block");
      RequireSize(above.size(), (next ? matrix->columns : count_) * layer_.outputs, "gradients");
      layer_.weight.gradient = weight.data();
      layer_.bias.gradient = bias.data();
      RunChainBackward(Chain::Of(layer_), kept_,
                       {matrix, {.data = above.data(), .width = layer_.outputs}},
                       std::array{input.data()});
    }
    return {ViewOf(weight, {layer_.outputs, layer_.inputs}), ViewOf(bias),
            ViewOf(input, {summed ? count_ : 0, layer_.inputs})};
  }

 private:
  Weighing weighing_;
  Floats weight_;
  KernelRows rows_;
  int64_t count_ = 0;
  Chain::Hidden layer_;
  Array<float> output_;
  KeptSteps kept_;
};

// The same for GAT's attention.
class AttentionPass {
 public:
  AttentionPass(const Weighing& weighing, const Floats& queries, const Floats& keys,
                const Floats& values)
      : weighing_(weighing), given_{queries, keys, values} {
    const Released released;
    const SparseMatrix& edges = weighing.forward();
    const auto heads = static_cast<int64_t>(std::max<size_t>(keys.shape(1), 1));
    const auto width = static_cast<int64_t>(values.shape(1)) / heads;
    RequireSize(queries.size(), edges.rows() * heads, "queries");
    RequireSize(keys.size(), edges.columns * heads, "keys");
    RequireSize(values.size(), edges.columns * heads * width, "values");
    output_ = Array<float>(edges.rows() * heads * width);
    logs_ = Array<float>(edges.rows() * heads);
    attention_ = {Scoring::kAdditive, heads,   width,          queries.data(), keys.data(),
                  values.data(),      nullptr, output_.data(), logs_.data()};
    Attend(nullptr, edges, attention_);
  }

  Numpy output() const { return ViewOf(output_); }

  // Of the queries, keys and values.
  std::tuple<Numpy, Numpy, Numpy> Backward(const Floats& above) const {
    RequireSize(above.size(), output_.size(), "gradients");
    const auto like = [](const Floats& given) { return Array<float>(std::ssize(SpanOf(given))); };
    std::array of = {like(given_[0]), like(given_[1]), like(given_[2])};
    {
      const Released released;
      Array<float> scratch(logs_.size());
      AttendBackward(
          nullptr, weighing_.forward(), weighing_.backward(), attention_,
          {above.data(), of[0].data(), of[1].data(), of[2].data(), nullptr, scratch.data()});
    }
    return {ViewOf(of[0]), ViewOf(of[1]), ViewOf(of[2])};
  }

 private:
  Weighing weighing_;
  std::array<Floats, 3> given_;
  Array<float> output_;
  Array<float> logs_;
  Attention attention_;
};

// LLVM's idle threads spin for 200 ms by default, on cores that the samplers need.
void UseThreads(int threads) {
  SetParallelThreads(threads);
  static const auto set_spin = reinterpret_cast<void (*)(int)>(
      GetEnvironment("KMP_BLOCKTIME") ? nullptr : dlsym(RTLD_DEFAULT, "kmp_set_blocktime"));
  if (set_spin != nullptr) set_spin(1);
}

void BindBlocks(nb::module_& module) {
  using Self = const HeldLayer&;
  nb::enum_<AggregationRule>(module, "Rule")
      .value("SELF_AND_MEAN", AggregationRule::kSelfAndMean)
      .value("SYMMETRIC", AggregationRule::kSymmetric)
      .value("SELF_PLUS_SUM", AggregationRule::kSelfPlusSum);
  nb::class_<HeldLayer>(module, "Layer")
      .def_prop_ro("num_sources", [](Self layer) { return layer->drawn().num_sources(); })
      .def_prop_ro("num_destinations", [](Self layer) { return layer->drawn().num_destinations(); })
      .def_prop_ro("drawn_on_gpu", [](Self layer) { return layer->drawn_on_gpu(); })
      .def("offsets", [](Self layer) { return ViewOf(layer->block().offsets); })
      .def("sources", [](Self layer) { return ViewOf(layer->block().sources); })
      .def("edge_types", [](Self layer) { return ViewOf(layer->block().types); })
      .def("edge_weights", [](Self layer) { return ViewOf(layer->block().edge_weights); })
      .def("edge_features", [](Self layer) { return ViewOf(layer->block().edge_features); })
      .def("edge_times", [](Self layer) { return ViewOf(layer->block().edge_times); })
      .def("reversed", [](Self layer) { return ViewOf(layer->block().reversed); })
      .def("weigh", Weigh);
  module.def("whole_graph", WholeGraph);
}

}  // namespace

void BindLayers(nb::module_& module) {
  BindBlocks(module);
  module.def("use_threads", UseThreads);
  nb::class_<KernelRows>(module, "Rows").def("__len__", [](const KernelRows& rows) {
    return rows.count;
  });
  module.def("rows_of_array", RowsOfArray);
  module.def("rows_of_batch", RowsOfBatch);
  nb::class_<Weighing>(module, "Matrix")
      .def_prop_ro("terms", [](const Weighing& weighing) { return TermsOf(weighing.rule); })
      .def_prop_ro("rows",
                   [](const Weighing& weighing) {
                     return weighing.layer->drawn().num_destinations() * TermsOf(weighing.rule);
                   })
      .def_prop_ro("columns",
                   [](const Weighing& weighing) { return weighing.layer->drawn().num_sources(); })
      .def("multiply", Multiply)
      .def("entries", EntriesOf)
      .def("dropout_keys", DropoutKeys);
  nb::class_<HiddenPass>(module, "HiddenPass")
      .def(nb::init<const Weighing&, const KernelRows&, bool, const Floats&, const Given<float>&,
                    float, uint64_t>())
      .def("take_output", &HiddenPass::TakeOutput)
      .def("backward", &HiddenPass::Backward, nb::arg(), nb::arg().none());
  nb::class_<AttentionPass>(module, "AttentionPass")
      .def(nb::init<const Weighing&, const Floats&, const Floats&, const Floats&>())
      .def("output", &AttentionPass::output)
      .def("backward", &AttentionPass::Backward);
}

}  // namespace mqgnn
