#pragma once

#include <bit>

#include "common/kernels/embedding/rows.h"

// The loss of a batch of walks. No pair is ever listed: a place in a walk has a *term* for each
// place within its window, and one for each negative. All its pairs share those negatives.
namespace mqgnn {

enum class PairLoss : uint8_t { kSigmoid, kSoftmax, kHinge };

// These have no branch and no call, so loops over them are vectorised. Each is good to 2e-7.
MQGNN_KERNEL inline float ExpOfNegative(float x) {
  const float clamped = x > -40 ? x : -40;
  const auto power = static_cast<int32_t>(clamped * 1.442695041F - 0.5F);
  const float r = clamped - static_cast<float>(power) * 0.693359375F +
                  static_cast<float>(power) * 2.12194440e-4F;
  const float high = 1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F));
  const float series = 1 + r * (1 + r * (0.5F + r * (1 / 6.0F + r * high)));
  return x > -40 ? series * std::bit_cast<float>((power + 127) << 23) : 0;
}

// Softplus, and its slope. A NaN stays one.
struct Softplus {
  MQGNN_KERNEL explicit Softplus(float x) {
    const float small = ExpOfNegative(-fabsf(x));
    const float z = small / (2 + small);
    const float s = z * z;
    const float high = 1 / 7.0F + s * (1 / 9.0F + s * (1 / 11.0F));
    value = (x < 0 ? 0 : x) + 2 * z * (1 + s * (1 / 3.0F + s * (0.2F + s * high)));
    slope = (x > 0 ? 1 : small) / (1 + small);
  }

  float value;
  float slope;
};

// Where a term's other end is. Negatives come from the walks that follow in a *group*, which no
// rank shares with another. So every term can also be found from its other end, without a list.
struct PairLayout {
  static constexpr int64_t kBlock = 16;  // Terms are stored in multiples of it.

  int64_t walks;
  int64_t group;  // The last one also takes the walks that are left over.
  int64_t length;
  int64_t window;  // Below the length.
  int64_t negatives;

  constexpr int64_t positive_room() const { return CeilDiv(2 * window, kBlock) * kBlock; }
  constexpr int64_t negative_room() const { return CeilDiv(negatives, kBlock) * kBlock; }
  constexpr int64_t room() const { return positive_room() + negative_room(); }

  // Of positive term j: -window to window, without 0.
  constexpr int64_t Distance(int64_t j) const { return j - window + (j < window ? 0 : 1); }

  struct Place {
    int64_t index;
    int64_t step;   // Within its walk.
    int64_t walk;   // Within its group.
    int64_t walks;  // Of its group.
  };
  constexpr Place PlaceOf(int64_t index) const {
    const int64_t walk = index / length;
    const int64_t last = walks > group ? walks / group - 1 : 0;
    const int64_t own = walk / group < last ? walk / group : last;
    return {index, index - walk * length, walk - own * group,
            own == last ? walks - own * group : group};
  }

  // This and the next give -1 for none.
  constexpr int64_t Positive(const Place& from, int64_t j) const {
    const int64_t step = from.step + Distance(j);
    return j < 2 * window && step >= 0 && step < length ? from.index + Distance(j) : -1;
  }

  // Negative k lies k + 1 walks on, and as many steps on as one of the positives, in turn; both
  // wrap around. With a `sign` of -1, the place whose negative k this is.
  constexpr int64_t Negative(const Place& from, int64_t k, int64_t sign) const {
    if (k >= negatives || k + 1 >= from.walks) return -1;
    const uint32_t turn = static_cast<uint32_t>(k) % static_cast<uint32_t>(2 * window);
    const int64_t steps = (turn / 2 + 1) * (turn % 2 == 0 ? sign : -sign);
    const int64_t walk = Wrap(from.walk + sign * (k + 1), from.walks);
    return from.index + (walk - from.walk) * length + Wrap(from.step + steps, length) - from.step;
  }

 private:
  static constexpr int64_t Wrap(int64_t at, int64_t size) {
    return at < 0 ? at + size : at >= size ? at - size : at;
  }
};

struct PairTerms {
  PairLayout layout;
  PickedRows<const float> vectors;  // By place.
  int64_t dim;
  int64_t context;  // Where a row's vector as a destination starts: at 0, or at `dim`.
  float scale;      // Of the dot products.
  float* slopes;    // By place and term: the loss's derivative by that dot product.

  // A row is first needed as the last negative of a walk further back.
  MQGNN_KERNEL RowAhead Reads(int64_t index) const {
    const int64_t ahead = index + layout.negatives * layout.length + layout.window;
    return {ahead < layout.walks * layout.length ? vectors.row(ahead) : nullptr, vectors.stride};
  }
};

// What is taken off the scores of a destination: `strength` times the logarithm of its degree.
struct PopularityOffsets {
  const uint32_t* degrees;
  float strength;
  float* offsets;

  MQGNN_KERNEL void operator()(int64_t i) const {
    offsets[i] = strength * logf(static_cast<float>(degrees[i] > 0 ? degrees[i] : 1));
  }
};

// The forward pass. A node is not its own positive.
struct ScorePairs : PairTerms {
  PairLoss loss;
  float margin;
  const float* offsets;  // Null for none.
  float* sums;           // By place: the loss of its pairs, and their number.
  float* spare;          // For the hinge: 2 x window values for each place.

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t index) const {
    const PairLayout::Place place = layout.PlaceOf(index);
    const int64_t ups = layout.positive_room();
    float* positives = slopes + index * layout.room();
    float* negatives = positives + ups;
    const float* own = vectors.row(index);
    const auto row_of = [&](int64_t other, bool positive) {
      const float* row = own == nullptr || other < 0 ? nullptr : vectors.row(other);
      return positive && row == own ? nullptr : row;
    };
    const float pairs = team.Total(2 * layout.window, [&](int64_t j) {
      return row_of(layout.Positive(place, j), true) == nullptr ? 0.0F : 1.0F;
    });
    const auto score = [&](int64_t other, bool positive, float& out) {
      const float* row = row_of(other, positive);
      if (row == nullptr) return;
      out = scale * team.Dot(own, row + context, dim) - (offsets != nullptr ? offsets[other] : 0);
    };
    // A missing term has a score so good that it adds nothing.
    team.Each(layout.room(), [=](int64_t j) { positives[j] = j < ups ? kPerfect : -kPerfect; });
    team.Sync();
    team.Apart(2 * layout.window,
               [&](int64_t j) { score(layout.Positive(place, j), true, positives[j]); });
    team.Apart(layout.negatives,
               [&](int64_t k) { score(layout.Negative(place, k, 1), false, negatives[k]); });
    team.Sync();
    const float total = loss == PairLoss::kSigmoid   ? Sigmoid(team, positives, negatives, pairs)
                        : loss == PairLoss::kSoftmax ? Softmax(team, positives, negatives)
                                                     : Hinge(team, positives, negatives, index);
    team.Once([&] {
      sums[2 * index] = total;
      sums[2 * index + 1] = pairs;
    });
  }

 private:
  static constexpr float kPerfect = 1e30F;

  // Each returns the loss, and replaces the scores by the slopes.
  template <class Team>
  MQGNN_KERNEL float Sigmoid(Team team, float* positives, float* negatives, float pairs) const {
    const auto side = [&](float* scores, int64_t count, float sign, float times) {
      return times * team.Total(count, [=, factor = sign * times * scale](int64_t i) {
        const Softplus term(sign * scores[i]);
        scores[i] = factor * term.slope;
        return term.value;
      });
    };
    return side(positives, layout.positive_room(), -1, 1) +
           side(negatives, layout.negative_room(), 1, pairs);
  }

  template <class Team>
  MQGNN_KERNEL float Softmax(Team team, float* positives, float* negatives) const {
    const int64_t downs = layout.negative_room();
    const float top = team.Largest(downs, [=](int64_t k) { return negatives[k]; });
    const float mass = team.Total(
        downs, [=](int64_t k) { return negatives[k] = ExpOfNegative(negatives[k] - top); });
    const float total = team.Total(layout.positive_room(),
                                   [=, level = top + logf(mass), factor = -scale](int64_t j) {
                                     const Softplus term(level - positives[j]);
                                     positives[j] = factor * term.slope;
                                     return term.value;
                                   });
    const float pull = team.Total(layout.positive_room(), [=](int64_t j) { return positives[j]; });
    team.Each(downs, [=](int64_t k) { negatives[k] *= -pull / mass; });
    return total;
  }

  template <class Team>
  MQGNN_KERNEL float Hinge(Team team, float* positives, float* negatives, int64_t index) const {
    float total = 0;
    for (int64_t j = 0; j < 2 * layout.window; ++j) {
      total += team.Total(layout.negative_room(), [=, bar = positives[j] - margin](int64_t k) {
        return negatives[k] <= bar ? 0 : negatives[k] - bar;
      });
    }
    float* counts = spare + index * 2 * layout.window;
    team.Apart(2 * layout.window, [&](int64_t j) {
      float broken = 0;
      for (int64_t k = 0; k < layout.negatives; ++k)
        broken += negatives[k] > positives[j] - margin ? 1 : 0;
      counts[j] = broken;
    });
    team.Sync();
    team.Apart(layout.negatives, [&](int64_t k) {
      float broken = 0;
      for (int64_t j = 0; j < 2 * layout.window; ++j)
        broken += negatives[k] > positives[j] - margin ? 1 : 0;
      negatives[k] = scale * broken;
    });
    team.Sync();
    team.Apart(2 * layout.window, [&](int64_t j) { positives[j] = -scale * counts[j]; });
    return total;
  }
};

// The backward pass: the gradient of each place's row, as a source and as a destination.
struct PairGradients : PairTerms {
  float* gradient;

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t index) const {
    const PairLayout::Place place = layout.PlaceOf(index);
    const int64_t ups = 2 * layout.window;
    const int64_t terms = ups + layout.negatives;
    const int64_t room = layout.room();
    const int64_t first_negative = layout.positive_room() - ups;
    const bool reached = vectors.row(index) != nullptr;
    // Term j of this place, or the like term that another place has with this one.
    const auto term = [&](int64_t j, bool own, int64_t column) -> Weighted {
      const int64_t other =
          j < ups ? layout.Positive(place, j) : layout.Negative(place, j - ups, own ? 1 : -1);
      const float* row = other < 0 || !reached ? nullptr : vectors.row(other);
      if (row == nullptr) return {0, nullptr};
      const int64_t at = j >= ups ? first_negative + j : own ? j : ups - 1 - j;
      return {slopes[(own ? index : other) * room + at], row + column};
    };
    float* out = gradient + index * vectors.stride;
    if (context > 0) {
      team.Sum(out, dim, terms, [&](int64_t j) { return term(j, true, context); });
      team.Sum(out + context, dim, terms, [&](int64_t j) { return term(j, false, 0); });
      return;
    }
    team.Sum(out, dim, terms + layout.negatives, [&](int64_t j) {
      if (j >= terms) return term(j - layout.negatives, false, 0);
      Weighted both = term(j, true, 0);
      if (j < ups) both.weight += term(j, false, 0).weight;
      return both;
    });
  }
};

// Adds up ScorePairs' sums, with a team for each of the two.
struct SumPairs {
  const float* sums;
  int64_t places;
  float* totals;

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t which) const {
    const float total = team.Total(places, [&](int64_t i) { return sums[2 * i + which]; });
    team.Once([&] { totals[which] = total; });
  }
};

}  // namespace mqgnn
