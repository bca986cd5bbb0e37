#include <cmath>

#include "common/base/parallel.h"
#include "common/kernels/aggregation.h"
#include "common/kernels/plain.h"
#include "common/kernels/softmax.h"
#include "tests/support/matrices.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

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

TEST(SparseProduct, EachTermReadsItsOwnPieceOfTheRows) {
  const SparseMatrix matrix = SkewedMatrix(150, 40);
  for (const int64_t piece : {1, 47, 300}) {
    const std::vector<float> input = RandomValues(piece * 3 * 40, 1);
    const std::vector<float> all = DenseProduct(ToDense(matrix), false, input, 3 * piece);
    std::vector<float> expected(50 * piece);
    for (int64_t row = 0; row < 150; ++row) {
      for (int64_t at = 0; at < piece; ++at)
        expected[row / 3 * piece + at] += all[(3 * row + row % 3) * piece + at];
    }
    OnEveryInstructionSet([&] {
      std::vector<float> out(expected.size(), NAN);
      SparseProduct(matrix, {.data = input.data(), .width = 3 * piece}, out.data(),
                    Output::kOverwrite, 3);
      EXPECT_THAT(out, Pointwise(FloatNear(1e-4), expected)) << piece;
    });
  }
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

TEST(Softmax, KeepsTheDigitsOfTinyProbabilitiesAndTakesTheFirstOfEquals) {
  for (const int64_t classes : {1, 2, 16, 47, 130}) {
    std::vector<float> logits = RandomValues(classes, 1);
    for (float& logit : logits) logit = 500 + 30 * logit;
    logits[classes / 3] = logits.back() = 545;
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - 545.0);
    OnEveryInstructionSet([&] {
      std::vector<float> powers(classes);
      const Softmax softmax(logits, powers.data());
      EXPECT_EQ(softmax.best, classes / 3);
      EXPECT_NEAR(softmax.log_total, 545 + std::log(total), 1e-11);
      for (int64_t at = 0; at < classes; ++at)
        EXPECT_NEAR(powers[at] / std::exp(logits[at] - 545.0), 1, 1e-6);
    });
  }
}

TEST(Softmax, TellsOfUnusableLogits) {
  OnEveryInstructionSet([] {
    for (const float odd : {NAN, INFINITY}) {
      for (const int64_t at : {0, 17, 39}) {
        std::vector<float> logits(40, 1);
        logits[at] = odd;
        EXPECT_FALSE(std::isfinite(Softmax(logits).log_total));
      }
    }
    EXPECT_EQ(Softmax(std::array{-INFINITY, 3.0F, -1e30F}).log_total, 3);
  });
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
  EXPECT_EQ(ToDense(AggregationMatrix(block, AggregationRule::kSelfAndMean)),
            Dense({{1, 0, 0}, {0, 0.5, 0.5}, {0, 1, 0}, {0, 0, 0}}));
  const Dense gcn = ToDense(AggregationMatrix(block, AggregationRule::kSymmetric));
  EXPECT_THAT(gcn[0], Pointwise(testing::DoubleNear(1e-6), {1.0 / 9, 4.0 / 3, 4.0 / 6}));
  EXPECT_THAT(gcn[1], ElementsAre(0, 1, 0));
}

}  // namespace
}  // namespace mqgnn
