#pragma once

#include "common/kernels/embedding/rows.h"

namespace mqgnn {

// What every team of one thread has. The compiler vectorises its loops.
struct OneThread {
  template <class Body>
  void Each(int64_t count, Body body) const {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) body(i);
  }
  template <class Body>
  void Apart(int64_t count, Body body) const {
    for (int64_t i = 0; i < count; ++i) body(i);
  }
  template <class Body>
  float Total(int64_t count, Body body) const {
    constexpr int64_t kLanes = 16;
    float sums[kLanes] = {};
    int64_t first = 0;
    for (; first + kLanes <= count; first += kLanes)
      Each(kLanes, [&](int64_t i) { sums[i] += body(first + i); });
    for (int64_t i = 0; first + i < count; ++i) sums[i] += body(first + i);
    Each(8, [&](int64_t i) { sums[i] += sums[8 + i]; });
    Each(4, [&](int64_t i) { sums[i] += sums[4 + i]; });
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }
  template <class Body>
  float Largest(int64_t count, Body body) const {
    float top = -INFINITY;
#pragma omp simd reduction(max : top)
    for (int64_t i = 0; i < count; ++i) top = body(i) > top ? body(i) : top;
    return top;
  }
  template <class Body>
  void Once(Body body) const {
    body();
  }
  void Sync() const {}
};

struct PlainTeam : OneThread {
  float Dot(const float* one, const float* other, int64_t count) const {
    return Total(count, [=](int64_t i) { return one[i] * other[i]; });
  }
  template <class Term>
  void Sum(float* out, int64_t width, int64_t terms, Term term) const {
    Each(width, [=](int64_t c) { out[c] = 0; });
    for (int64_t j = 0; j < terms; ++j) {
      const Weighted next = term(j);
      if (next.weight != 0) Each(width, [=](int64_t c) { out[c] += next.weight * next.row[c]; });
    }
  }
};

}  // namespace mqgnn
