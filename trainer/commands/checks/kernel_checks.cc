#include "common/device/arena.h"
#include "common/kernels/activation.h"
#include "common/kernels/attention.h"
#include "common/kernels/gpu_kernels.h"
#include "common/kernels/plain.h"
#include "trainer/commands/checks/check.h"

namespace mqgnn {
namespace {

constexpr std::array<int64_t, 4> kWidths = {1, 7, 100, 602};
constexpr int64_t kSources = 50;
constexpr int64_t kRows = 140;  // Two to a destination, or one.
constexpr double kTolerance = 2e-5;
// A sum that differs in its last bit may round to the next bfloat16.
constexpr double kBfloat16Tolerance = 2e-2;

// Empty rows first and last, short rows, rows about a warp and a window long, and a hub.
SparseMatrix UnevenMatrix() {
  constexpr std::array<int64_t, 9> kFirstRows = {0, 128, 256, 31, 32, 33, 1000, 129, 257};
  SparseMatrix matrix{.columns = kSources, .offsets = Array<int64_t>(kRows + 1, 0)};
  for (int64_t row = 0; row < kRows; ++row) {
    const int64_t length = row < std::ssize(kFirstRows) ? kFirstRows[row] : (kRows - 1 - row) % 7;
    matrix.offsets[row + 1] = matrix.offsets[row] + length;
  }
  matrix.entries = Array<SparseMatrix::Entry>(matrix.offsets[kRows]);
  for (int64_t e = 0; const float weight : NoiseValues(matrix.entries.size(), 1)) {
    matrix.entries[e] = {static_cast<Row>(RandomKey{1}.Below(kSources, e)), weight};
    ++e;
  }
  return matrix;
}

// A layer over that matrix, with its arrays on the device of a stream.
struct Problem {
  struct Shape {
    int64_t width;
    int64_t terms = 1;
    int64_t outputs = 1;
  };

  Problem(Stream& stream, const Shape& shape)
      : rows(kRows / shape.terms),
        values(Upload<float>(stream, NoiseValues(kSources * shape.width, 2))),
        weight(Upload<float>(stream, NoiseValues(shape.outputs * shape.terms * shape.width, 3))),
        bias(Upload<float>(stream, NoiseValues(shape.outputs, 4))) {
    const SparseMatrix made = UnevenMatrix();
    matrix = {kSources, Upload(stream, made.offsets.span()), Upload(stream, made.entries.span())};
    std::vector<const float*> places(kSources);
    for (int64_t i = 0; i < kSources; ++i)
      places[i] = values.data() + i * 7 % kSources * shape.width;
    addresses = Upload<const float*>(stream, places);
    std::vector<Ordinal> numbers(rows);
    for (int64_t i = 0; i < rows; ++i) numbers[i] = Ordinal{i * 1'000'000'007};
    ordinals = Upload<Ordinal>(stream, numbers);
    consecutive = {.data = values.data(), .width = shape.width};
    gathered = {.addresses = addresses.data(), .width = shape.width};
    dropout = {shape.terms == 2 ? 0.5F : 0, RandomKey{5}, ordinals};
  }

  int64_t rows;
  Array<float> values;
  Array<float> weight;
  Array<float> bias;
  Array<const float*> addresses;
  Array<Ordinal> ordinals;
  SparseMatrix matrix;
  RowsView consecutive;
  RowsView gathered;
  Dropout dropout;
};

void CheckSparseProduct(Stream& stream, int64_t width) {
  const Problem host(HostStream(), {width});
  const Problem there(stream, {width});
  for (const auto input : {&Problem::consecutive, &Problem::gathered}) {
    const auto multiply = [&] {
      ArenaGpu gpu(stream);
      Array<float> out = stream.device().Allocate<float>(kRows * width);
      if (stream.on_gpu()) {
        SparseProduct(gpu, there.matrix, there.*input, out.data());
      } else {
        SparseProduct(there.matrix, there.*input, out.data());
      }
      return Download<float>(stream, out);
    };
    std::vector<float> expected(kRows * width);
    PlainSparseProduct(host.matrix, host.*input, expected.data());
    RequireClose("the product", multiply(), expected, kTolerance);
    RequireEqual("a second product", multiply(), multiply());
  }
}

// A hidden layer, or with `attends` one that weighs its sources and normalises.
void CheckCpuChain(const Problem::Shape& shape, Precision precision, bool attends) {
  Problem problem(HostStream(), shape);
  const int64_t inputs = shape.terms * shape.width;
  const int64_t weights = problem.weight.size();
  for (auto& entry : problem.matrix.entries) entry.weight = std::abs(entry.weight) / 16;
  const std::vector<float> above = NoiseValues(problem.rows * shape.outputs, 6);
  const auto run = [&](bool plain) {
    std::vector<float> out(above.size());
    std::vector<float> of(weights + shape.outputs + problem.rows * inputs);
    const Chain::Parameter bias{problem.bias.data(), &of[weights]};
    Chain chain = Chain::Of({{{&problem.matrix, problem.gathered}, true},
                             problem.rows,
                             inputs,
                             shape.outputs,
                             {problem.weight.data(), of.data()},
                             bias,
                             problem.dropout});
    chain.precision = precision;
    if (attends) {
      auto& sum = std::get<Chain::Combine>(chain.steps[1].action);
      sum.products[0].input = 1;
      sum.normalization = {bias, bias};
      const Chain::Attend attend{
          .edges = &problem.matrix, .sources = problem.gathered, .scale = 0.05F};
      chain.steps.insert(chain.steps.begin() + 1, {inputs, attend});
    }
    const SummedRows upstream{.rows = {.data = above.data(), .width = shape.outputs}};
    std::vector<float*> places(chain.steps.size());
    places[0] = &of[weights + shape.outputs];
    KeptSteps kept;
    plain ? PlainChain(chain, out.data()) : RunChain(chain, out.data(), &kept);
    plain ? PlainChainBackward(chain, upstream, places)
          : RunChainBackward(chain, kept, upstream, places);
    return std::pair(out, of);
  };
  const auto [found, expected] = std::pair(run(false), run(true));
  const double tolerance = precision == Precision::kFloat32 ? 5 * kTolerance : kBfloat16Tolerance;
  RequireClose("the output", found.first, expected.first, tolerance);
  RequireClose("the gradients", found.second, expected.second, tolerance);
}

void CheckCpuChains(int64_t width) {
  CheckCpuChain({width, 2, width < 100 ? 70 : 5}, Precision::kFloat32, false);
  CheckCpuChain({width, 1, 7}, Precision::kFloat32, true);
  CheckCpuChain({width, 2, 3}, Precision::kBfloat16, false);
}

// Against the CPU's own chain, whose dropout it must match.
void CheckActivation(Stream& stream, int64_t width) {
  const Problem host(HostStream(), {1, 2});
  const Problem there(stream, {1, 2});
  const std::vector<float> products = NoiseValues(host.rows * width, 7);
  Array<float> expected(std::ssize(products));
  RunChain({{{{0, host.rows}, {0}}},
            {{width, Chain::Read{{.rows = {.data = products.data(), .width = width}}}},
             {width, Chain::Combine{.addends = {{0, {0, width}}}, .activation = host.dropout}}}},
           expected.data());

  ArenaGpu gpu(stream);
  const Array<float> input = Upload<float>(stream, products);
  Array<float> output = gpu.Take<float>(input.size());
  Run(gpu, Activating{{input.data(), there.rows, width}, Activation(there.dropout), output.data()});
  RequireClose("the output", Download<float>(stream, output), expected, kTolerance);

  std::vector<float> passed = NoiseValues(expected.size(), 8);
  const Array<float> above = Upload<float>(stream, passed);
  Array<float> gradient = gpu.Take<float>(expected.size());
  Run(gpu, PassedGradient{output.data(), above.data(), 2, gradient.data()}, output.size());
  for (int64_t i = 0; i < expected.size(); ++i) passed[i] *= expected[i] > 0 ? 2 : 0;
  RequireClose("the gradient", Download<float>(stream, gradient), passed, 0);
}

// The arrays of a kernel and its gradients, on the device of a stream.
class Outputs {
 public:
  explicit Outputs(Stream& stream) : stream_(stream), gpu_(stream) {
    SparseMatrix made = UnevenMatrix();
    for (auto& entry : made.entries) entry.weight = std::max(entry.weight + 0.8F, 0.0F);
    const auto upload = [&](const SparseMatrix& matrix) {
      return SparseMatrix{matrix.columns, Upload(stream, matrix.offsets.span()),
                          Upload(stream, matrix.entries.span())};
    };
    edges = {upload(made), upload(Transpose(made))};
  }

  Gpu* gpu() { return stream_.on_gpu() ? &gpu_ : nullptr; }
  const float* Given(int64_t count) {
    return given_.emplace_back(Upload<float>(stream_, NoiseValues(count, std::ssize(given_))))
        .data();
  }
  float* Written(const char* name, int64_t count) {
    return written_.emplace_back(name, stream_.device().Allocate<float>(count)).second.data();
  }

  template <class T>
  T* Scratch(int64_t count) {
    return gpu_.Take<T>(count).data();
  }

  void RequireCloseTo(const Outputs& host) const {
    for (size_t i = 0; const auto& [name, values] : written_)
      RequireClose(name, Download<float>(stream_, values), host.written_[i++].second, 1e-4);
  }

  Aggregation edges;  // Some of weight 0.

 private:
  Stream& stream_;
  ArenaGpu gpu_;
  std::vector<Array<float>> given_;
  std::vector<std::pair<const char*, Array<float>>> written_;
};

void CompareWithHost(Stream& stream, const std::function<void(Outputs&)>& run) {
  Outputs host(HostStream());
  Outputs there(stream);
  run(host);
  run(there);
  there.RequireCloseTo(host);
}

// Five heads of 32 leave a warp some idle teams, and one of 300 takes two warps.
void CheckAttention(Stream& stream, Scoring scoring) {
  for (const auto& [heads, width] : {std::pair<int64_t, int64_t>{3, 7}, {5, 32}, {1, 300}}) {
    CompareWithHost(stream, [&](Outputs& out) {
      const int64_t keys = scoring == Scoring::kAdditive ? heads : heads * width;
      const int64_t values = heads * width;
      const bool dynamic = scoring == Scoring::kDynamic;
      const Attention attention{scoring,
                                heads,
                                width,
                                out.Given(kRows * keys),
                                out.Given(kSources * keys),
                                out.Given(kSources * values),
                                out.Given(kRows * values),
                                out.Written("the output", kRows * values),
                                out.Scratch<float>(kRows * heads),
                                heads == 3};
      Attend(out.gpu(), out.edges.forward, attention);
      AttendBackward(out.gpu(), out.edges.forward, out.edges.backward, attention,
                     {out.Given(kRows * values), out.Written("the queries' gradient", kRows * keys),
                      out.Written("the keys' gradient", kSources * keys),
                      out.Written("the values' gradient", kSources * values),
                      out.Written("the vector's gradient", dynamic ? kRows * values : 0),
                      out.Scratch<float>(kRows * heads)});
    });
  }
}

void CheckMaximum(Stream& stream, int64_t width) {
  CompareWithHost(stream, [&](Outputs& out) {
    const Maximum maximum{width, out.Given(kSources * width),
                          out.Written("the output", kRows * width),
                          out.Scratch<int32_t>(kRows * width)};
    TakeMaximum(out.gpu(), out.edges.forward, maximum);
    MaximumBackward(out.gpu(), out.edges.backward, maximum, out.Given(kRows * width),
                    out.Written("the gradient", kSources * width));
  });
}

void CheckUpdate(Stream& stream) {
  constexpr int64_t kCount = 1001;
  const auto update = [](Stream& on) {
    Array<float> weights = Upload<float>(on, NoiseValues(kCount, 9));
    Array<float> moments = Upload<float>(on, std::vector(2 * kCount, 0.25F));
    const Array<float> gradient = Upload<float>(on, NoiseValues(kCount, 10));
    const UpdateStep step{kCount, weights.data(), moments.data(), gradient.data(), 2, 0.5, 0.1F, 3};
    ArenaGpu gpu(on);
    for (int i = 0; i < 2; ++i) on.on_gpu() ? UpdateWeights(gpu, step) : UpdateWeights(step);
    return Download<float>(on, weights);
  };
  const std::vector<float> expected = update(HostStream());
  RequireClose("the weights", update(stream), expected, kTolerance);

  const Array<float> weights = Upload<float>(stream, expected);
  ArenaGpu gpu(stream);
  Array<uint64_t> digest = gpu.Take<uint64_t>(1);
  Digest(gpu, weights, digest.data());
  RequireEqual("the digest", Download<uint64_t>(stream, digest), std::array{Digest(expected)});
}

Check AtEveryWidth(std::string name, std::function<void(int64_t)> check) {
  return {std::move(name), [check = std::move(check)] {
            for (const int64_t width : kWidths) {
              try {
                check(width);
              } catch (const Mismatch& mismatch) {
                throw Mismatch("at width {}, {}", width, mismatch.what());
              }
            }
          }};
}

}  // namespace

Checks CpuKernelChecks() {
  return {AtEveryWidth("CPU sparse product",
                       std::bind_front(CheckSparseProduct, std::ref(HostStream()))),
          AtEveryWidth("CPU chains", CheckCpuChains)};
}

Checks GpuKernelChecks(Stream& stream) {
  const auto attention = [&stream](Scoring scoring) {
    return std::bind_front(CheckAttention, std::ref(stream), scoring);
  };
  return {AtEveryWidth("GPU sparse product", std::bind_front(CheckSparseProduct, std::ref(stream))),
          AtEveryWidth("GPU activation", std::bind_front(CheckActivation, std::ref(stream))),
          {"GPU additive attention", attention(Scoring::kAdditive)},
          {"GPU dynamic attention", attention(Scoring::kDynamic)},
          {"GPU dot-product attention", attention(Scoring::kDotProduct)},
          AtEveryWidth("GPU maximum", std::bind_front(CheckMaximum, std::ref(stream))),
          {"GPU update and digest", [&stream] { CheckUpdate(stream); }}};
}

}  // namespace mqgnn
