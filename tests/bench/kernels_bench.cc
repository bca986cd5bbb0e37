// The kernels on the shapes of real steps. "flops" counts a dense product's operations, also where
// a kernel skips zeros.
#include <benchmark/benchmark.h>

#include "common/base/parallel.h"
#include "common/graph/node_index.h"
#include "common/kernels/binary.h"
#include "common/kernels/chain.h"

namespace mqgnn {
namespace {

constexpr int64_t kHidden = 256;
constexpr int64_t kTableBytes = int64_t{256} << 20;  // Larger than the caches.

Array<float> RandomValues(int64_t count) {
  Array<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(RandomKey{1}.Uniform(i) - 0.5);
  return values;
}

// A GraphSAGE layer: each row has its own source, and the mean of `fanout` others.
struct Layer {
  explicit Layer(const benchmark::State& state)
      : rows(state.range(0)), width(state.range(1)), fanout(state.range(2)) {
    SetParallelThreads(1);
    for (int64_t row = 0; row < rows; ++row) {
      ordinals[row] = Ordinal{row};
      matrix.offsets[2 * row + 1] = row * (fanout + 1) + 1;
      matrix.offsets[2 * row + 2] = (row + 1) * (fanout + 1);
    }
    for (int64_t e = 0; e < matrix.entries.size(); ++e) {
      matrix.entries[e] = {static_cast<Row>(RandomKey{2}.Below(matrix.columns, e)), 0.5};
    }
  }

  SummedRows input() const { return {&matrix, {.data = table.data(), .width = width}}; }
  Chain ChainOf(Chain::Read read, Precision precision, bool normalizes = false) {
    const Chain::Parameter bias{weights.end() - kHidden, gradient.end() - kHidden};
    Chain chain = Chain::Of({read,
                             rows,
                             2 * width,
                             kHidden,
                             {weights.data(), gradient.data()},
                             bias,
                             Dropout{.rate = 0.5, .ordinals = ordinals}});
    chain.precision = precision;
    if (normalizes) std::get<Chain::Combine>(chain.steps[1].action).normalization = {bias, bias};
    return chain;
  }
  void CountFlops(benchmark::State& state, int products) const {
    state.counters["flops"] = {4.0 * static_cast<double>(products * rows * width * kHidden),
                               benchmark::Counter::kIsIterationInvariantRate};
  }

  int64_t rows;
  int64_t width;
  int64_t fanout;
  Array<float> table = RandomValues(kTableBytes / 4);
  Array<float> weights = RandomValues((2 * width + 1) * kHidden);
  Array<Ordinal> ordinals{rows};
  SparseMatrix matrix{.columns = table.size() / width,
                      .offsets = Array<int64_t>(2 * rows + 1, 0),
                      .entries = Array<SparseMatrix::Entry>(rows * (fanout + 1))};
  Array<float> gradient{weights.size(), 0};
  Array<float> output{rows * kHidden};
};

void Aggregate(benchmark::State& state) {
  const Layer layer(state);
  Array<float> sums(2 * layer.rows * layer.width);
  while (state.KeepRunning()) SparseProduct(layer.matrix, layer.input().rows, sums.data());
  state.SetBytesProcessed(state.iterations() * layer.matrix.entries.size() * layer.width * 4);
}

void Forward(benchmark::State& state, bool gathering, Precision precision) {
  Layer layer(state);
  const SummedRows ready{.rows = {.data = layer.table.data(), .width = 2 * layer.width}};
  const Chain chain = layer.ChainOf({gathering ? layer.input() : ready}, precision);
  KeptSteps kept;
  while (state.KeepRunning()) RunChain(chain, layer.output.data(), &(kept = KeptSteps()));
  layer.CountFlops(state, 1);
}

void Backward(benchmark::State& state, bool to_input, bool normalizes, Precision precision) {
  Layer layer(state);
  const Chain chain = layer.ChainOf({layer.input(), to_input}, precision, normalizes);
  KeptSteps kept;
  RunChain(chain, layer.output.data(), &kept);
  Array<float> input(2 * layer.rows * layer.width);
  while (state.KeepRunning()) {
    RunChainBackward(chain, kept, {.rows = {.data = layer.table.data(), .width = kHidden}},
                     std::array{input.data()});
  }
  layer.CountFlops(state, to_input ? 2 : 1);
}

void Relabel(benchmark::State& state) {
  Array<NodeId> nodes(state.range(0));
  for (int64_t i = 0; i < nodes.size(); ++i) nodes[i] = NodeId{RandomKey{3}.Below(nodes.size(), i)};
  Array<Row> rows(nodes.size());
  while (state.KeepRunning()) NodeIndex(nodes.size()).Insert(nodes, rows.span());
  state.SetItemsProcessed(state.iterations() * nodes.size());
}

// The same rows times the same weights, as floats or as bits.
void WideProduct(benchmark::State& state, bool packed) {
  constexpr int64_t kRows = 24'400;
  constexpr int64_t kWidth = 602;
  SetParallelThreads(1);
  const Array<float> values = RandomValues((kRows + kHidden) * kWidth);
  Array<float> words((kRows + kHidden) * PackedWidth(kWidth));
  Run(Packing{{values.data(), kRows + kHidden, kWidth}, Activation({}), 1, false, words.data()});
  const auto rows = [&](int64_t first, int64_t count) {
    return PackedRows{
        {.data = &words[first * PackedWidth(kWidth)], .width = PackedWidth(kWidth)}, count, kWidth};
  };
  const Chain chain = Chain::Of({{{.rows = {.data = values.data(), .width = kWidth}}},
                                 kRows,
                                 kWidth,
                                 kHidden,
                                 {&values[kRows * kWidth]},
                                 {values.data()}});
  Array<float> out(kRows * kHidden);
  while (state.KeepRunning()) {
    if (packed) {
      Run(PackedProduct{rows(0, kRows), rows(kRows, kHidden), out.data()});
    } else {
      RunChain(chain, out.data());
    }
  }
}

void Shapes(benchmark::Benchmark* cases) {
  cases->ArgNames({"rows", "width", "fanout"})->Unit(benchmark::kMillisecond);
  cases->Args({126'000, 100, 5})->Args({24'400, 602, 10})->Args({16'000, 256, 10});
}

BENCHMARK(Aggregate)->Apply(Shapes);
BENCHMARK_CAPTURE(Forward, product, false, Precision::kFloat32)->Apply(Shapes);
BENCHMARK_CAPTURE(Forward, fused, true, Precision::kFloat32)->Apply(Shapes);
BENCHMARK_CAPTURE(Forward, fused_bf16, true, Precision::kBfloat16)->Apply(Shapes);
BENCHMARK_CAPTURE(Backward, weights, false, false, Precision::kFloat32)->Apply(Shapes);
BENCHMARK_CAPTURE(Backward, weights_and_input, true, false, Precision::kFloat32)->Apply(Shapes);
BENCHMARK_CAPTURE(Backward, weights_bf16, false, false, Precision::kBfloat16)->Apply(Shapes);
BENCHMARK_CAPTURE(Backward, normalized, false, true, Precision::kFloat32)->Apply(Shapes);
BENCHMARK_CAPTURE(Backward, normalized_bf16, false, true, Precision::kBfloat16)->Apply(Shapes);
BENCHMARK_CAPTURE(WideProduct, floats, false)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(WideProduct, packed, true)->Unit(benchmark::kMillisecond);
BENCHMARK(Relabel)->Arg(176'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace mqgnn
