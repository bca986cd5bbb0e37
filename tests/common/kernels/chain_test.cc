#include "common/kernels/chain.h"

#include <cmath>

#include "common/base/parallel.h"
#include "common/kernels/plain.h"
#include "tests/support/matrices.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

// Small whole numbers, so that every sum is exact, in any order and in bfloat16 too.
std::vector<float> WholeValues(int64_t count, int64_t seed) {
  std::vector<float> values = RandomValues(count, seed);
  for (float& value : values) value = std::round(2 * value);
  return values;
}

struct Results {
  std::vector<float> output, weight_gradient, bias_gradient, input_gradient;
  bool operator==(const Results&) const = default;
};

// A layer whose input and upstream gradient are both sparse products.
struct Case {
  int64_t rows;
  int64_t width;
  int64_t terms;
  int64_t outputs;
  std::vector<float> (*values)(int64_t, int64_t) = WholeValues;

  static constexpr int64_t kSources = 20;
  int64_t inputs = width * terms;
  SparseMatrix before = Matrix(rows * terms);
  SparseMatrix after = Matrix(rows);
  std::vector<float> sources = values(kSources * width, 1);
  std::vector<float> above = values(kSources * outputs, 2);
  std::vector<float> weight = values(outputs * inputs, 3);
  std::vector<float> bias = values(outputs, 4);
  std::vector<float> input = DenseProduct(ToDense(before), false, sources, width);
  std::vector<float> upstream = DenseProduct(ToDense(after), false, above, outputs);
  std::vector<Ordinal> ordinals = Ordinals(rows);
  Dropout dropout{.rate = 0.5, .key = RandomKey{8}, .ordinals = ordinals};

  static SparseMatrix Matrix(int64_t count) {
    SparseMatrix matrix = SkewedMatrix(count, kSources);
    for (auto& entry : matrix.entries) entry.weight = entry.weight < 0 ? -1 : 1;
    return matrix;
  }

  Results ByDefinition() const {
    const std::vector<float> factors = DropoutFactors(dropout, outputs);
    Results out{std::vector<float>(rows * outputs), std::vector<float>(weight.size()),
                std::vector<float>(outputs), std::vector<float>(input.size())};
    for (int64_t i = 0; i < rows * outputs; ++i) {
      const int64_t x = i / outputs * inputs;
      const int64_t w = i % outputs * inputs;
      float sum = bias[i % outputs];
      for (int64_t k = 0; k < inputs; ++k) sum += input[x + k] * weight[w + k];
      if (sum <= 0) continue;
      out.output[i] = sum * factors[i];
      const float gradient = upstream[i] * factors[i];
      out.bias_gradient[i % outputs] += gradient;
      for (int64_t k = 0; k < inputs; ++k) {
        out.weight_gradient[w + k] += gradient * input[x + k];
        out.input_gradient[x + k] += gradient * weight[w + k];
      }
    }
    return out;
  }

  Results ByKernels(bool fused, Precision precision = Precision::kFloat32) const {
    Results out{std::vector<float>(rows * outputs, NAN), std::vector<float>(weight.size()),
                std::vector<float>(outputs), std::vector<float>(input.size(), NAN)};
    const SummedRows read = fused ? SummedRows{&before, {.data = sources.data(), .width = width}}
                                  : SummedRows{.rows = {.data = input.data(), .width = inputs}};
    Chain chain = Chain::Of({{read, true},
                             rows,
                             inputs,
                             outputs,
                             {weight.data(), out.weight_gradient.data()},
                             {bias.data(), out.bias_gradient.data()},
                             dropout});
    chain.precision = precision;
    KeptSteps kept;
    RunChain(chain, out.output.data(), &kept);
    RunChainBackward(chain, kept,
                     fused ? SummedRows{&after, {.data = above.data(), .width = outputs}}
                           : SummedRows{.rows = {.data = upstream.data(), .width = outputs}},
                     std::array{out.input_gradient.data()});
    return out;
  }
};

TEST(Chain, BothPassesAgreeWithTheDefinitionAtEveryEdgeOfATile) {
  for (const auto [rows, width, terms, outputs] :
       std::vector<std::array<int64_t, 4>>{{1, 1, 1, 1},
                                           {7, 8, 2, 64},
                                           {97, 51, 1, 65},
                                           {300, 52, 2, 130},
                                           {20, 351, 2, 19},
                                           {9, 2500, 1, 3},
                                           {4500, 3, 2, 5}}) {
    SCOPED_TRACE(Format("{} rows, {} x {} inputs, {} outputs", rows, terms, width, outputs));
    const Case layer{rows, width, terms, outputs};
    const Results expected = layer.ByDefinition();
    ASSERT_LT(std::ranges::max(layer.input), 256);  // Exact in bfloat16.
    OnEveryInstructionSet([&] {
      EXPECT_TRUE(layer.ByKernels(true) == expected);
      EXPECT_TRUE(layer.ByKernels(false) == expected);
      EXPECT_TRUE(layer.ByKernels(true, Precision::kBfloat16) == expected);
    });
  }
}

std::vector<float> Paired(std::span<const float> values) {
  std::vector<float> pairs;
  for (size_t at = 0; at < values.size(); at += 2)
    pairs.push_back(
        std::bit_cast<float>(std::array{ToBfloat16(values[at]), ToBfloat16(values[at + 1])}));
  return pairs;
}

TEST(Chain, RowsAndTheirGradientsMayBeKeptInBfloat16) {
  for (const Case& layer : {Case{7, 2, 1, 2}, Case{131, 38, 2, 66}, Case{20, 300, 2, 290}}) {
    Results expected = layer.ByDefinition();
    expected.output = Paired(expected.output);
    expected.input_gradient = Paired(expected.input_gradient);
    const std::vector<float> sources = Paired(layer.sources);
    const std::vector<float> above = Paired(layer.above);
    const SummedRows read{&layer.before, {.data = sources.data(), .width = layer.width / 2}, true};
    const SummedRows upstream{
        &layer.after, {.data = above.data(), .width = layer.outputs / 2}, true};
    const auto run = [&](bool plain) {
      Results out{std::vector<float>(expected.output.size()),
                  std::vector<float>(layer.weight.size()), std::vector<float>(layer.outputs),
                  std::vector<float>(layer.input.size() / 2)};
      Chain chain = Chain::Of({{read, true},
                               layer.rows,
                               layer.inputs,
                               layer.outputs,
                               {layer.weight.data(), out.weight_gradient.data()},
                               {layer.bias.data(), out.bias_gradient.data()},
                               layer.dropout});
      chain.pairs_result = true;
      const std::array gradients{out.input_gradient.data(), static_cast<float*>(nullptr)};
      KeptSteps kept;
      plain ? PlainChain(chain, out.output.data()) : RunChain(chain, out.output.data(), &kept);
      plain ? PlainChainBackward(chain, upstream, gradients)
            : RunChainBackward(chain, kept, upstream, gradients);
      return out;
    };
    EXPECT_TRUE(run(true) == expected);
    OnEveryInstructionSet([&] { EXPECT_TRUE(run(false) == expected); });
  }
}

// A chain with every kind of step. The parameters have values for three relations.
class Everything {
 public:
  struct Shape {
    int64_t rows;
    int64_t inputs;
    int64_t heads;
    int64_t piece;
    bool additive;
    bool grouped = false;
  };

  explicit Everything(const Shape& shape) : shape_(shape) {
    for (int64_t e = 0; auto& entry : edges_.entries)
      entry.weight = e++ % 5 == 0 ? 0 : std::abs(entry.weight) / 8;
  }

  // The output, the parameters' gradient, and those of the rows.
  std::vector<std::vector<float>> Run(bool plain, Precision precision = Precision::kFloat32) {
    gradient_.assign(weights_.size(), 0);
    Chain chain = Make();
    chain.precision = precision;
    std::vector<std::vector<float>> out = {std::vector<float>(shape_.rows * width_, NAN)};
    std::vector<float*> places;
    for (const Chain::Step& step : chain.steps) {
      const int64_t size = step.as<Chain::Read>()     ? shape_.rows * step.width
                           : step.as<Chain::Attend>() ? edges_.entries.size() * shape_.inputs
                                                      : 0;
      places.push_back(out.emplace_back(size, NAN).data());
    }
    const std::vector<float> above = RandomValues(shape_.rows * width_, 3);
    const SummedRows upstream{.rows = {.data = above.data(), .width = width_}};
    KeptSteps kept;
    plain ? PlainChain(chain, out[0].data()) : RunChain(chain, out[0].data(), &kept);
    plain ? PlainChainBackward(chain, upstream, places)
          : RunChainBackward(chain, kept, upstream, places);
    out.push_back(gradient_);
    return out;
  }

 private:
  Chain::Parameter Take(int64_t count) {
    const int64_t first = std::exchange(taken_, taken_ + 3 * count);
    return {&weights_.at(first), &gradient_.at(first), count};
  }
  Chain::Product::Factor Weight(int64_t outputs, Range columns) {
    return {Take(outputs * columns.size()), columns.size(), columns};
  }

  Chain Make() {
    using Combine = Chain::Combine;
    const auto [rows, inputs, heads, piece, additive, grouped] = shape_;
    taken_ = 0;
    const RowsView sources{.data = sources_.data(), .width = inputs};
    Chain chain{{{{0, rows}, {0}}}};
    if (grouped) chain.groups = {{{0, 3}, {1}}, {{3, 3}, {}}, {{3, rows}, {0, 2}}};
    const auto add = [&](int64_t width, auto action) {
      chain.steps.push_back({width, action});
      return static_cast<int>(chain.steps.size()) - 1;
    };
    const int own = add(inputs, Chain::Read{{.rows = sources}, true});
    const int sums = add(2 * inputs, Chain::Read{{&terms_, sources}, true});
    const int64_t asked = additive ? heads : width_;
    Chain::Attend attend{&edges_, sources, true, heads,
                         add(asked, Combine{{{own, 1, {Weight(asked, {0, inputs})}}}})};
    if (additive) {
      attend.keys = Take(heads * inputs);
    } else {
      const Chain::Product::Factor keys{Take(width_ * inputs), inputs, {0, piece}, true};
      attend.queries = add(heads * inputs, Combine{{{attend.queries, heads, {keys}}}});
      attend.scale = 0.5;
    }
    const int mixed = add(heads * inputs, attend);
    const int attended =
        add(width_, Combine{.products = {{mixed, heads, {Weight(width_, {0, inputs})}}},
                            .biases = {Take(width_)},
                            .edges = &edges_});
    const int hidden =
        add(width_, Combine{.products = {{sums, 1, {Weight(width_, {inputs, 2 * inputs})}}},
                            .activation = Dropout()});
    add(width_,
        Combine{
            .products = {{sums, 1, {Weight(width_, {0, 2 * inputs}), Weight(width_, {0, inputs})}},
                         {hidden, 1, {Weight(width_, {0, width_})}}},
            .biases = {Take(width_), Take(width_)},
            .addends = {{attended, {0, width_}}, {sums, {1, 2}, width_ - 1, -1}},
            .normalization = {{Take(width_), Take(width_)}},
            .activation = Dropout{0.25, RandomKey{2}, ordinals_}});
    return chain;
  }

  static std::vector<float> Small(std::vector<float> values) {
    for (float& value : values) value /= 4;
    return values;
  }

  Shape shape_;
  int64_t width_ = shape_.heads * shape_.piece;
  SparseMatrix edges_ = SkewedMatrix(shape_.rows, shape_.rows);
  SparseMatrix terms_ = SkewedMatrix(2 * shape_.rows, shape_.rows);
  std::vector<Ordinal> ordinals_ = Ordinals(shape_.rows);
  std::vector<float> sources_ = RandomValues(shape_.rows * shape_.inputs, 1);
  std::vector<float> weights_ =
      Small(RandomValues(3 * width_ * (8 * shape_.inputs + width_ + 6), 2));
  std::vector<float> gradient_;
  int64_t taken_ = 0;
};

double RelativeError(std::span<const float> found, std::span<const float> expected) {
  double apart = 0;
  double size = 1e-30;
  for (size_t i = 0; i < found.size(); ++i) {
    apart += std::pow(found[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(apart / size);
}

TEST(Chain, EveryKindOfStepAgreesWithPlainLoopsOnEveryInstructionSet) {
  for (const Everything::Shape& shape : {Everything::Shape{7, 3, 1, 5, true},
                                         {131, 17, 8, 3, true},
                                         {131, 9, 5, 14, false},
                                         {29, 70, 2, 17, false},
                                         {260, 5, 3, 2, true, true}}) {
    Everything chain(shape);
    for (const Precision precision : {Precision::kFloat32, Precision::kBfloat16}) {
      const auto expected = chain.Run(true, precision);
      OnEveryInstructionSet([&] {
        for (size_t at = 0; const std::vector<float>& found : chain.Run(false, precision)) {
          EXPECT_LT(RelativeError(found, expected[at]),
                    precision == Precision::kFloat32 ? 1e-5 : 2e-2)
              << shape.rows << " rows, " << shape.heads << " heads, result " << at;
          ++at;
        }
      });
    }
  }
}

// So many that the kept rows go past the caches, and that the gradient is summed in several tasks.
TEST(Chain, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Case layer{4500, 120, 2, 20, RandomValues};
  Everything chain({4501, 8, 4, 4, false, true});
  SetParallelThreads(1);
  const auto alone = std::pair(layer.ByKernels(true), chain.Run(false));
  SetParallelThreads(5);
  EXPECT_TRUE(std::pair(layer.ByKernels(true), chain.Run(false)) == alone);
  EXPECT_LT(RelativeError(alone.first.weight_gradient, layer.ByDefinition().weight_gradient), 1e-5);
}

TEST(Chain, Bfloat16RoundsTheFactorsAndNotTheSums) {
  const std::array<float, 3> input = {1 + 0x1p-9F, 1 + 0x3p-9F, 0x1p-12F};
  const std::array<float, 3> weight = {1, 1, 1 - 0x1p-10F};
  const float bias = 0x1p-14F;
  OnEveryInstructionSet([&] {
    Chain chain = Chain::Of(
        {{{.rows = {.data = input.data(), .width = 3}}}, 1, 3, 1, {weight.data()}, {&bias}});
    chain.precision = Precision::kBfloat16;
    float output = 0;
    RunChain(chain, &output);
    EXPECT_EQ(output, 2 + 0x1p-7F + 0x1p-12F + 0x1p-14F);
  });
  EXPECT_TRUE(std::isnan(ToFloat(ToBfloat16(std::bit_cast<float>(0x7FFFFFFF)))));
}

TEST(Chain, DropoutFollowsTheOrdinalAndIsIndependentBetweenValues) {
  constexpr int64_t kWidth = 32;
  std::vector<Ordinal> ordinals = Ordinals(20'000);
  ordinals.back() = ordinals[3];
  const std::vector<float> mask = DropoutFactors({0.3, RandomKey{1}, ordinals}, kWidth);
  EXPECT_TRUE(std::equal(mask.end() - kWidth, mask.end(), &mask[3 * kWidth]));
  EXPECT_FLOAT_EQ(std::ranges::max(mask), 1 / 0.7F);
  const auto total = static_cast<double>(mask.size());
  for (const size_t lag : {0, 1, 2, 16, 32}) {
    double both = 0;
    for (size_t i = lag; i < mask.size(); ++i) both += mask[i] == 0 && mask[i - lag] == 0 ? 1 : 0;
    EXPECT_NEAR(both / total, lag == 0 ? 0.3 : 0.09, 0.002) << lag;
  }
  OnEveryInstructionSet(
      [&] { EXPECT_TRUE(DropoutFactors({0.3, RandomKey{1}, ordinals}, kWidth) == mask); });
}

TEST(Chain, DoesNotHideANaN) {
  const std::array<float, 2> input = {NAN, -1};
  const float weight = 1;
  const float bias = 0;
  std::array<float, 2> output{};
  RunChain(
      Chain::Of(
          {{{.rows = {.data = input.data(), .width = 1}}}, 2, 1, 1, {&weight}, {&bias}, Dropout()}),
      output.data());
  EXPECT_THAT(output, ElementsAre(testing::IsNan(), 0));
}

}  // namespace
}  // namespace mqgnn
