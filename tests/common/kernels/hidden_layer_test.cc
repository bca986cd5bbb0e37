#include "common/kernels/hidden_layer.h"

#include <cmath>

#include "common/base/parallel.h"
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
    const HiddenLayer layer{{weight.data(), outputs, inputs}, bias.data(), dropout, precision};
    const HiddenActivations saved =
        HiddenForward(layer,
                      fused ? SummedRows{&before, {.data = sources.data(), .width = width}}
                            : SummedRows{.rows = {.data = input.data(), .width = inputs}},
                      rows);
    Results out{ToVector(saved.output), std::vector<float>(weight.size(), NAN),
                std::vector<float>(outputs, NAN), std::vector<float>(input.size(), NAN)};
    HiddenBackward(
        layer, {fused ? saved.input.data() : input.data(), rows, inputs}, saved.passes.data(),
        fused ? SummedRows{&after, {.data = above.data(), .width = outputs}}
              : SummedRows{.rows = {.data = upstream.data(), .width = outputs}},
        {out.weight_gradient.data(), out.bias_gradient.data(), out.input_gradient.data()});
    return out;
  }
};

TEST(HiddenLayer, BothPassesAgreeWithTheDefinitionAtEveryEdgeOfATile) {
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

TEST(HiddenLayer, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Case layer{4500, 120, 2, 20, RandomValues};
  SetParallelThreads(1);
  const Results alone = layer.ByKernels(true);
  SetParallelThreads(5);
  EXPECT_TRUE(layer.ByKernels(true) == alone);
}

TEST(HiddenLayer, Bfloat16RoundsTheFactorsAndNotTheSums) {
  const std::array<float, 3> input = {1 + 0x1p-9F, 1 + 0x3p-9F, 0x1p-12F};
  const std::array<float, 3> weight = {1, 1, 1 - 0x1p-10F};
  const float bias = 0x1p-14F;
  OnEveryInstructionSet([&] {
    const HiddenLayer layer{{weight.data(), 1, 3}, &bias, {}, Precision::kBfloat16};
    EXPECT_EQ(HiddenForward(layer, {.rows = {.data = input.data(), .width = 3}}, 1).output[0],
              2 + 0x1p-7F + 0x1p-12F + 0x1p-14F);
  });
  EXPECT_TRUE(std::isnan(ToFloat(ToBfloat16(std::bit_cast<float>(0x7FFFFFFF)))));
}

TEST(HiddenLayer, DropoutFollowsTheOrdinalAndIsIndependentBetweenValues) {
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

TEST(HiddenLayer, DoesNotHideANaN) {
  const std::array<float, 2> input = {NAN, -1};
  const float weight = 1;
  const float bias = 0;
  const HiddenActivations out =
      HiddenForward({{&weight, 1, 1}, &bias}, {.rows = {.data = input.data(), .width = 1}}, 2);
  EXPECT_THAT(ToVector(out.output), ElementsAre(testing::IsNan(), 0));
  EXPECT_THAT(ToVector(out.passes), ElementsAre(1, 0));
}

}  // namespace
}  // namespace mqgnn
