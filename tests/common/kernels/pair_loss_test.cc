#include <set>

#include "common/kernels/embedding/kernels.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

constexpr PairLayout kLayout{.walks = 11, .group = 4, .length = 4, .window = 2, .negatives = 3};
constexpr int64_t kPlaces = 44;
constexpr int64_t kNodes = 15;
constexpr int64_t kDim = 21;
constexpr float kScale = 0.8F;
constexpr float kMargin = 0.5F;

// Walk w ends after 1 + w % 4 nodes, or has all 4 from the ninth on.
std::vector<Row> Places() {
  std::vector<Row> rows(kPlaces, kNoRow);
  for (int64_t i = 0; i < kPlaces; ++i) {
    if (i % 4 <= i / 4 % 4 || i >= 32) rows[i] = static_cast<Row>(RandomKey{8}.Below(kNodes, i));
  }
  return rows;
}

// The loss and the number of pairs, with every pair listed, in double precision.
std::pair<double, int> ListedLoss(PairLoss loss, const std::vector<double>& vectors,
                                  int64_t context, const std::vector<float>& offsets) {
  const std::vector<Row> rows = Places();
  const auto score = [&](int64_t from, int64_t to) {
    double dot = 0;
    for (int64_t i = 0; i < kDim; ++i)
      dot += vectors[Index(rows[from]) * (kDim + context) + i] *
             vectors[Index(rows[to]) * (kDim + context) + context + i];
    return kScale * dot - offsets[to];
  };
  double total = 0;
  int pairs = 0;
  for (int64_t from = 0; from < kPlaces; ++from) {
    for (int64_t to = from / 4 * 4; to < from / 4 * 4 + 4; ++to) {
      if (std::abs(to - from) > 2 || rows[from] == kNoRow || rows[to] == kNoRow ||
          rows[from] == rows[to])
        continue;
      ++pairs;
      const double positive = score(from, to);
      double mass = 1;
      total += loss == PairLoss::kSigmoid ? std::log1p(std::exp(-positive)) : 0;
      for (int64_t k = 0; k < 3; ++k) {
        const int64_t other = kLayout.Negative(kLayout.PlaceOf(from), k, 1);
        if (rows[other] == kNoRow) continue;
        mass += std::exp(score(from, other) - positive);
        total += loss == PairLoss::kSigmoid ? std::log1p(std::exp(score(from, other))) : 0;
        total +=
            loss == PairLoss::kHinge ? std::max(0.0, kMargin - positive + score(from, other)) : 0;
      }
      total += loss == PairLoss::kSoftmax ? std::log(mass) : 0;
    }
  }
  return {total, pairs};
}

TEST(PairLayout, NegativesComeFromOtherWalksOfTheGroupAndCanBeFoundFromBothEnds) {
  for (int64_t place = 0; place < kPlaces; ++place) {
    std::set<int64_t> walks = {place / 4};
    for (int64_t k = 0; k < 3; ++k) {
      const int64_t other = kLayout.Negative(kLayout.PlaceOf(place), k, 1);
      EXPECT_EQ(other / 4 < 4, place / 4 < 4);
      EXPECT_TRUE(walks.insert(other / 4).second);
      EXPECT_EQ(kLayout.Negative(kLayout.PlaceOf(other), k, -1), place);
    }
  }
}

TEST(PairLoss, EachLossAndItsGradientMatchTheListedPairs) {
  const std::vector<Row> rows = Places();
  const std::vector<float> offsets = RandomValues(kPlaces, 2);
  for (const PairLoss loss : {PairLoss::kSigmoid, PairLoss::kSoftmax, PairLoss::kHinge}) {
    for (const int64_t context : {int64_t{0}, kDim}) {
      const int64_t width = kDim + context;
      const std::vector<float> vectors = RandomValues(kNodes * width, 1);
      std::vector<float> slopes(kPlaces * kLayout.room());
      std::vector<float> sums(2 * kPlaces);
      std::vector<float> spare(4 * kPlaces);
      std::vector<float> gradient(kPlaces * width, NAN);
      std::array<float, 2> totals{};
      const PairTerms terms{
          kLayout, {vectors.data(), width, rows.data()}, kDim, context, kScale, slopes.data()};
      RunTeams(ScorePairs{terms, loss, kMargin, offsets.data(), sums.data(), spare.data()},
               kPlaces);
      RunTeams(SumPairs{sums.data(), kPlaces, totals.data()}, 2);
      RunTeams(PairGradients{terms, gradient.data()}, kPlaces);

      std::vector<double> moved(vectors.begin(), vectors.end());
      const auto [expected, pairs] = ListedLoss(loss, moved, context, offsets);
      EXPECT_NEAR(totals[0], expected, 1e-5 * expected);
      EXPECT_EQ(totals[1], pairs);
      for (int64_t i = 0; i < std::ssize(moved); i += 4) {
        double found = 0;
        for (int64_t place = 0; place < kPlaces; ++place)
          found += Index(rows[place]) == i / width ? gradient[place * width + i % width] : 0;
        moved[i] += 1e-7;
        ASSERT_NEAR(found, (ListedLoss(loss, moved, context, offsets).first - expected) / 1e-7,
                    1e-4);
        moved[i] = vectors[i];
      }
    }
  }
}

}  // namespace
}  // namespace mqgnn
