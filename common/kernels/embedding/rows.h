#pragma once

#include <cmath>

#include "common/kernels/embedding/keys.h"

// Kernels that give each row to a *team*: a warp, or one thread with vector instructions. It has
//   Each(n, f)              f(i) for all i below n, in any order
//   Total(n, f), Largest    the same, and every member gets the sum or the largest of the results
//   Apart(n, f)             like Each, for calls that are too large to vectorise
//   Sync()                  a barrier, which is needed only before reading another i's result
//   Once(f)                 one member's call, after a barrier
//   Dot(a, b, n)            one member's own work
//   Sum(out, n, terms, f)   the sum of the rows that f(term) gives as Weighted
namespace mqgnn {

struct Weighted {
  float weight;  // The row is not read if this is 0.
  const float* row;
};

// Rows that are `stride` apart, taken in order or as `picks` says.
template <class T>
struct PickedRows {
  T* data;
  int64_t stride;
  const Row* picks = nullptr;

  MQGNN_KERNEL T* row(int64_t i) const {
    if (picks == nullptr) return data + i * stride;
    return picks[i] == kNoRow ? nullptr : data + Index(picks[i]) * stride;
  }
};

// For a kernel whose rows lie far apart: which memory item i will need.
struct RowAhead {
  const float* row = nullptr;
  int64_t floats = 0;
};

struct CopyRows {
  PickedRows<const float> from;
  PickedRows<float> to;
  int64_t width;

  MQGNN_KERNEL RowAhead Reads(int64_t i) const { return {from.row(i), width}; }

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t i) const {
    const float* in = from.row(i);
    float* out = to.row(i);
    if (in != nullptr) team.Each(width, [=](int64_t c) { out[c] = in[c]; });
  }
};

// `out` may be either input.
struct BlendRows {
  float share;
  const float* one;
  float other_share;
  const float* other;
  float* out;
  int64_t width;

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t i) const {
    team.Each(width, [*this, first = i * width](int64_t c) {
      out[first + c] = share * one[first + c] + other_share * other[first + c];
    });
  }
};

// A node's own row plus the softsign of each slot's, from 1 + `slots` rows for each node.
struct AddSlots {
  const float* pooled;
  int64_t slots;
  int64_t width;
  float* out;

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t i) const {
    const float* in = pooled + i * (1 + slots) * width;
    float* sum = out + i * width;
    team.Each(width, [=](int64_t c) { sum[c] = in[c]; });
    for (int64_t slot = 0; slot < slots; ++slot) {
      in += width;
      team.Each(width, [=](int64_t c) { sum[c] += in[c] / (1 + fabsf(in[c])); });
    }
  }
};

// Replaces those rows by their gradients.
struct SlotGradients {
  float* pooled;
  int64_t slots;
  int64_t width;
  const float* upstream;

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t i) const {
    float* row = pooled + i * (1 + slots) * width;
    const float* g = upstream + i * width;
    team.Each(width, [=](int64_t c) { row[c] = g[c]; });
    for (int64_t slot = 0; slot < slots; ++slot) {
      row += width;
      team.Each(width,
                [=](int64_t c) { row[c] = g[c] / ((1 + fabsf(row[c])) * (1 + fabsf(row[c]))); });
    }
  }
};

// Scales rows to length 1, in place.
struct NormalizeRows {
  float* rows;
  int64_t width;
  float* factors;

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t i) const {
    float* row = rows + i * width;
    const float factor =
        1 / sqrtf(team.Total(width, [=](int64_t c) { return row[c] * row[c]; }) + 1e-12F);
    team.Each(width, [=](int64_t c) { row[c] *= factor; });
    team.Once([&] { factors[i] = factor; });
  }
};

// Turns the gradient of its result into that of its input.
struct NormalizeGradients {
  NormalizeRows forward;
  float* gradient;

  template <class Team>
  MQGNN_KERNEL void operator()(Team team, int64_t i) const {
    const float* unit = forward.rows + i * forward.width;
    float* g = gradient + i * forward.width;
    const float along = team.Total(forward.width, [=](int64_t c) { return g[c] * unit[c]; });
    const float factor = forward.factors[i];
    team.Each(forward.width, [=](int64_t c) { g[c] = factor * (g[c] - along * unit[c]); });
  }
};

}  // namespace mqgnn
