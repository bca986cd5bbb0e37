#include <hwy/targets.h>

#include <cmath>

#include "common/base/parallel.h"
#include "common/kernels/activation.h"
#include "common/kernels/aggregation.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

using Dense = std::vector<std::vector<double>>;

Dense ToDense(const SparseMatrix& matrix) {
  Dense dense(matrix.rows(), std::vector<double>(matrix.columns));
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    for (int64_t e = matrix.offsets[row]; e < matrix.offsets[row + 1]; ++e) {
      dense[row].at(Index(matrix.entries[e].column)) += matrix.entries[e].weight;
    }
  }
  return dense;
}

std::vector<float> DenseProduct(const Dense& matrix, bool transposed, std::span<const float> input,
                                size_t width) {
  std::vector<double> out((transposed ? matrix[0].size() : matrix.size()) * width);
  for (size_t i = 0; i < matrix.size(); ++i) {
    for (size_t j = 0; j < matrix[i].size(); ++j) {
      const auto [to, from] = transposed ? std::pair(j, i) : std::pair(i, j);
      for (size_t c = 0; c < width; ++c)
        out[to * width + c] += matrix[i][j] * input[from * width + c];
    }
  }
  return {out.begin(), out.end()};
}

// Rows of 0 to 6 entries, empty ones first and last, and a hub of 700.
SparseMatrix SkewedMatrix(int64_t rows, int64_t columns) {
  SparseMatrix matrix{.columns = columns, .offsets = Array<int64_t>(rows + 1, 0)};
  for (int64_t row = 0; row < rows; ++row) {
    matrix.offsets[row + 1] = matrix.offsets[row] + (row == 5          ? 700
                                                     : row + 1 == rows ? 0
                                                                       : row % 7);
  }
  matrix.entries = Array<SparseMatrix::Entry>(matrix.offsets[rows]);
  for (int64_t e = 0; e < matrix.entries.size(); ++e) {
    matrix.entries[e] = {static_cast<Row>(RandomKey{4}.Below(columns, e)), TestFeature(0, e)};
  }
  return matrix;
}

// Runs `test` once for each vector width that this processor has.
template <class Test>
void OnEveryInstructionSet(Test test) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

std::vector<Ordinal> Ordinals(int64_t count) {
  std::vector<Ordinal> ordinals(count);
  for (int64_t i = 0; i < count; ++i) ordinals[i] = Ordinal{i};
  return ordinals;
}

TEST(SparseProduct, AgreesWithDenseForwardAndBackward) {
  const SparseMatrix matrix = SkewedMatrix(150, 40);
  const Dense dense = ToDense(matrix);
  for (const int64_t width : {1, 7, 8, 64, 100, 129, 602}) {
    const std::vector<float> input = RandomValues(40 * width, 1);
    const std::vector<float> upstream = RandomValues(150 * width, 2);
    const std::vector<float> forward = DenseProduct(dense, false, input, width);
    const std::vector<float> backward = DenseProduct(dense, true, upstream, width);
    OnEveryInstructionSet([&] {
      std::vector<float> out(forward.size(), NAN);
      SparseProduct(matrix, {.data = input.data(), .width = width}, out.data());
      EXPECT_THAT(out, Pointwise(FloatNear(1e-4), forward)) << width;
      out.assign(backward.size(), NAN);
      SparseProduct(Transpose(matrix), {.data = upstream.data(), .width = width}, out.data());
      EXPECT_THAT(out, Pointwise(FloatNear(1e-4), backward)) << width;
    });
  }
}

TEST(SparseProduct, ColumnSlicesReadByAddressAddUpToTheWhole) {
  constexpr int64_t kWidth = 13;
  const SparseMatrix matrix = SkewedMatrix(30, 40);
  const std::vector<float> input = RandomValues(40 * kWidth, 1);
  std::vector<const float*> addresses(40);
  for (int64_t row = 0; row < 40; ++row) addresses[row] = &input[row * kWidth];
  std::vector<float> out(30 * kWidth);
  for (const Range slice : {Range{0, 1}, Range{1, 25}, Range{25, 40}}) {
    SparseProduct(SliceColumns(matrix, slice),
                  {.addresses = &addresses[slice.begin], .width = kWidth}, out.data(),
                  Output::kAdd);
  }
  EXPECT_THAT(out, Pointwise(FloatNear(1e-4), DenseProduct(ToDense(matrix), false, input, kWidth)));
}

TEST(SparseProduct, GivesTheSameBitsOnAnyNumberOfThreads) {
  const SparseMatrix matrix = SkewedMatrix(5000, 300);
  const std::vector<float> input = RandomValues(300L * 100, 1);
  std::array<std::vector<float>, 2> results;
  for (const int i : {0, 1}) {
    SetParallelThreads(1 + 3 * i);
    results[i].assign(5000L * 100, NAN);
    SparseProduct(matrix, {.data = input.data(), .width = 100}, results[i].data());
  }
  EXPECT_TRUE(results[0] == results[1]);
}

TEST(Aggregation, WeighsDrawnEdgesAsWorkedByHand) {
  // Destination 0 has degree 8 and drew sources 1 and 2, of degrees 0 and 3. Destination 1 has
  // none.
  const Block block{.nodes = Array<NodeId>(3),
                    .ordinals = Array<Ordinal>(2),
                    .degrees = Array<uint32_t>::CopyOf(std::array{8U, 0U}),
                    .offsets = Array<int64_t>::CopyOf(std::array{0L, 2L, 2L}),
                    .sources = Array<Row>::CopyOf(std::array{Row{1}, Row{2}}),
                    .source_degrees = Array<uint32_t>::CopyOf(std::array{0U, 3U})};
  EXPECT_EQ(
      ToDense(AggregationMatrix(block, AggregationRule::kSelfAndMean, Order::kAggregateFirst)),
      Dense({{1, 0, 0}, {0, 0.5, 0.5}, {0, 1, 0}, {0, 0, 0}}));
  EXPECT_EQ(ToDense(AggregationMatrix(block, AggregationRule::kSelfAndMean, Order::kMultiplyFirst)),
            Dense({{1, 0, 0, 0.5, 0, 0.5}, {0, 0, 1, 0, 0, 0}}));
  const Dense gcn =
      ToDense(AggregationMatrix(block, AggregationRule::kSymmetric, Order::kAggregateFirst));
  EXPECT_THAT(gcn[0], Pointwise(testing::DoubleNear(1e-6), {1.0 / 9, 4.0 / 3, 4.0 / 6}));
  EXPECT_THAT(gcn[1], ElementsAre(0, 1, 0));
}

TEST(Activation, AgreesWithThePlainFormForwardAndBackward) {
  constexpr int64_t kRows = 1100;
  constexpr int64_t kWidth = 37;
  const std::vector<Ordinal> ordinals = Ordinals(kRows);
  const Dropout dropout{.rate = 0.75, .key = RandomKey{8}, .ordinals = ordinals};
  std::vector<float> mask(kRows * kWidth, 1);  // Ones come out as the mask, scaled.
  Activate({mask.data(), kRows, kWidth}, std::vector<float>(kWidth).data(), dropout);
  ASSERT_THAT(mask, testing::Each(testing::AnyOf(0, 4)));

  const std::vector<float> input = RandomValues(kRows * kWidth, 1);
  const std::vector<float> bias = RandomValues(kWidth, 2);
  const std::vector<float> upstream = RandomValues(kRows * kWidth, 3);
  std::vector<float> output(input.size());
  std::vector<float> gradient(input.size());
  std::vector<float> bias_gradient(kWidth);
  for (size_t i = 0; i < input.size(); ++i) {
    output[i] = std::max(0.0F, input[i] + bias[i % kWidth]) * mask[i];
    gradient[i] = input[i] + bias[i % kWidth] > 0 ? upstream[i] * mask[i] : 0;
    bias_gradient[i % kWidth] += gradient[i];
  }
  OnEveryInstructionSet([&] {
    std::vector<float> values = input;
    Activate({values.data(), kRows, kWidth}, bias.data(), dropout);
    EXPECT_TRUE(values == output);
    std::vector<float> sums(kWidth, NAN);
    ActivateBackward(upstream.data(), output.data(), 4, {values.data(), kRows, kWidth},
                     sums.data());
    EXPECT_TRUE(values == gradient);
    EXPECT_THAT(sums, Pointwise(FloatNear(1e-3), bias_gradient));
  });
}

TEST(Activation, DropoutFollowsTheOrdinalAndIsIndependentBetweenValues) {
  constexpr int64_t kRows = 20'000;
  constexpr int64_t kWidth = 32;
  std::vector<Ordinal> ordinals = Ordinals(kRows);
  ordinals.back() = ordinals[3];
  std::vector<float> mask(kRows * kWidth, 1);
  const MatrixView<float> view{mask.data(), kRows, kWidth};
  Activate(view, std::vector<float>(kWidth).data(), {0.3, RandomKey{1}, ordinals});
  EXPECT_TRUE(std::equal(view.row(3), view.row(4), view.row(kRows - 1)));
  const auto total = static_cast<double>(mask.size());
  for (const size_t lag : {0, 1, 2, 16, 32}) {
    double both = 0;
    for (size_t i = lag; i < mask.size(); ++i) both += mask[i] == 0 && mask[i - lag] == 0 ? 1 : 0;
    EXPECT_NEAR(both / total, lag == 0 ? 0.3 : 0.09, 0.002) << lag;
  }
}

TEST(Activation, DoesNotHideANaN) {
  std::array<float, 2> values = {NAN, -1};
  Activate({values.data(), 1, 2}, std::array<float, 2>{}.data(), {});
  EXPECT_THAT(values, ElementsAre(testing::IsNan(), 0));
}

}  // namespace
}  // namespace mqgnn
