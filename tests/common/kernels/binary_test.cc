#include "common/kernels/binary.h"

#include <numeric>

#include "tests/support/matrices.h"

namespace mqgnn {
namespace {

// Each value as its row's mean size with its own sign.
std::vector<float> Binarised(std::vector<float> values, int64_t width) {
  for (size_t first = 0; first < values.size(); first += width) {
    const std::span<float> row = std::span(values).subspan(first, width);
    double size = 0;
    for (const float value : row) size += std::abs(value) / static_cast<double>(width);
    for (float& value : row) value = static_cast<float>(value < 0 ? -size : size);
  }
  return values;
}

struct Packed {
  Packed(std::span<const float> values, int64_t width, const Dropout& dropout)
      : rows{.rows = std::ssize(values) / width, .width = width, .masked = dropout.rate > 0},
        words(rows.rows * PackedWords(width, rows.masked)) {
    rows.words = {.data = words.data(), .width = PackedWords(width, rows.masked)};
    Run(Packing{{values.data(), rows.rows, width},
                Activation(dropout),
                dropout.scale(),
                rows.masked,
                words.data()});
  }

  PackedRows rows;
  Array<float> words;
};

void ExpectTheFloatProduct(int64_t width, int64_t outputs, float rate) {
  constexpr int64_t kRows = 7;
  const std::vector<Ordinal> ordinals = Ordinals(kRows);
  const Dropout dropout{rate, {3}, ordinals};
  std::vector<float> input = RandomValues(kRows * width, 1);
  input.back() = 0;  // Which counts as positive.
  const std::vector<float> weight = RandomValues(outputs * width, 2);
  std::vector<float> left = Binarised(input, width);
  for (size_t i = 0; const float factor : DropoutFactors(dropout, width)) left[i++] *= factor;
  const std::vector<float> right = Binarised(weight, width);
  std::vector<float> expected(kRows * outputs);
  for (int64_t at = 0; at < std::ssize(expected); ++at) {
    expected[at] = static_cast<float>(std::inner_product(&left[at / outputs * width],
                                                         left.data() + (at / outputs + 1) * width,
                                                         &right[at % outputs * width], 0.0));
  }
  const Packed rows(input, width, dropout);
  const Packed weights(weight, width, {});
  std::vector<float> found(expected.size());
  const PackedProduct product{rows.rows, weights.rows, found.data()};
  OnEveryInstructionSet([&] {
    std::ranges::fill(found, NAN);
    Run(product);
    EXPECT_THAT(found, testing::Pointwise(testing::FloatNear(1e-4), expected));
  });
  for (int64_t at = 0; at < std::ssize(found); ++at) product(at);  // As a GPU's threads do.
  EXPECT_THAT(found, testing::Pointwise(testing::FloatNear(1e-4), expected));
  std::vector<float> unpacked(left.size());
  Run(Unpacking{rows.rows, 0, unpacked.data()}, kRows);
  EXPECT_THAT(unpacked, testing::Pointwise(testing::FloatNear(1e-5), left));
}

TEST(PackedProduct, EqualsTheProductOfTheBinarisedFloats) {
  for (const int64_t width : {1, 31, 32, 33, 602}) {
    for (const int64_t outputs : {1, 17, 64, 70}) {
      SCOPED_TRACE(Format("{} x {}", width, outputs));
      ExpectTheFloatProduct(width, outputs, 0);
      ExpectTheFloatProduct(width, outputs, 0.4F);
    }
  }
}

TEST(PackedProduct, CountsLongRowsThatDifferEverywhere) {
  constexpr int64_t kWidth = 2100;
  const Packed ones(std::vector<float>(kWidth, 1), kWidth, {});
  const Packed opposite(std::vector<float>(kWidth, -1), kWidth, {});
  OnEveryInstructionSet([&] {
    float found = 0;
    mqgnn::Run(PackedProduct{ones.rows, opposite.rows, &found});
    EXPECT_EQ(found, -kWidth);
  });
}

TEST(PackRow, SetsABitForEachNegativeValueAfterTheMeanSize) {
  std::vector<float> row(34, 1);
  row[0] = -3;
  row[1] = 0;
  row[2] = -0.0F;
  row[33] = -1;
  std::array<uint32_t, 3> packed = {7, 7, 7};
  PackRow(row, packed.data());
  EXPECT_THAT(packed, testing::ElementsAre(std::bit_cast<uint32_t>(1.0F), 1, 2));
}

}  // namespace
}  // namespace mqgnn
