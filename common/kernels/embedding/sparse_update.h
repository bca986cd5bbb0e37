#pragma once

#include "common/kernels/embedding/rows.h"
#include "common/kernels/weight_update.h"

namespace mqgnn {

// A row of the table has its weights, and then what its rule keeps.
enum class SparseRule : uint8_t {
  kNone,
  kAdagrad,     // The sum of its gradients' mean squares.
  kAdam,        // A mean and a mean square for each weight, and the number of its updates.
  kSharedAdam,  // One mean and one mean square, and that number.
};

constexpr int64_t StrideOf(SparseRule rule, int64_t width) {
  if (rule == SparseRule::kAdam) return 3 * width + 1;
  return width + (rule == SparseRule::kSharedAdam ? 3 : rule == SparseRule::kAdagrad ? 1 : 0);
}

struct SparseStep {
  float rate = 0;
  float decay = 0;    // This share of a weight is added to its gradient.
  float updates = 0;  // By which Adam corrects its bias; 0 for each row's own number.
};

// One update of distinct rows, each with the sum of its key's gradients.
struct UpdateRows : SparseStep {
  PickedRows<float> table;
  const float* gradient;
  int64_t width;
  SparseRule rule;

  MQGNN_KERNEL RowAhead Reads(int64_t i) const { return {table.row(i), table.stride}; }

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t i) const {
    float* w = table.row(i);
    const auto g = [w, given = gradient + i * width, share = decay](int64_t c) {
      return given[c] + share * w[c];
    };
    rule == SparseRule::kAdagrad ? Adagrad(team, w, g) : Adam(team, w, g);
  }

 private:
  static constexpr float kEpsilon = 1e-8F;
  static constexpr auto kNew1 = static_cast<float>(1 - UpdateStep::kBeta1);
  static constexpr auto kNew2 = static_cast<float>(1 - UpdateStep::kBeta2);

  template <class Team, class Gradient>
  MQGNN_KERNEL void Adagrad(Team team, float* w, Gradient g) const {
    const float squares = w[width] + team.Total(width, [=](int64_t c) { return g(c) * g(c); }) /
                                         static_cast<float>(width);
    const float step = rate / (sqrtf(squares) + kEpsilon);
    team.Each(width, [=](int64_t c) { w[c] -= step * g(c); });
    team.Once([&] { w[width] = squares; });
  }

  template <class Team, class Gradient>
  MQGNN_KERNEL void Adam(Team team, float* w, Gradient g) const {
    float* state = w + width;
    const float count = updates > 0 ? updates : w[table.stride - 1] + 1;
    const float step = rate / (1 - expf(fminf(count, 500) * logf(1 - kNew1)));
    const float correction = 1 / sqrtf(-expm1f(fminf(count, 5e4F) * log1pf(-kNew2)));
    const auto move = [=](float mean, float square) {
      return step * mean / (sqrtf(square) * correction + kEpsilon);
    };
    if (rule == SparseRule::kAdam) {
      team.Each(width, [=, squares = state + width](int64_t c) {
        state[c] = UpdateStep::Flush(state[c] + kNew1 * (g(c) - state[c]));
        squares[c] = UpdateStep::Flush(squares[c] + kNew2 * (g(c) * g(c) - squares[c]));
        w[c] -= move(state[c], squares[c]);
      });
    } else {
      const auto mean = [=, old = state[0]](int64_t c) { return old + kNew1 * (g(c) - old); };
      const auto square = [=, old = state[1]](int64_t c) {
        return old + kNew2 * (g(c) * g(c) - old);
      };
      const float means = team.Total(width, mean);
      const float squares = team.Total(width, square);
      team.Each(width, [=](int64_t c) { w[c] -= move(mean(c), square(c)); });
      team.Once([&] {
        state[0] = UpdateStep::Flush(means / static_cast<float>(width));
        state[1] = UpdateStep::Flush(squares / static_cast<float>(width));
      });
    }
    team.Once([&] { w[table.stride - 1] = count; });
  }
};

}  // namespace mqgnn
