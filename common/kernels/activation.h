#pragma once

#include "common/base/bfloat16.h"
#include "common/base/portable.h"
#include "common/base/random.h"
#include "common/kernels/gpu.h"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

// Whether a value is dropped depends only on the key, its row's ordinal and its column.
struct Dropout {
  float rate = 0;  // Below 1.
  RandomKey key;
  std::span<const Ordinal> ordinals;  // By row; not needed at rate 0.

  float scale() const { return 1 / (1 - rate); }
};

// ReLU and dropout, for one value at a time. A Chain has its vector form.
class Activation {
 public:
  explicit Activation(const Dropout& dropout)
      : ordinals_(dropout.ordinals.data()),
        key_(dropout.key),
        threshold_(static_cast<uint32_t>(dropout.rate * 0x1p31)),
        scale_(dropout.scale()) {}

  constexpr uint32_t threshold() const { return threshold_; }

  constexpr uint64_t RowKey(int64_t row) const {
    return threshold_ > 0 ? key_.Bits(Index(ordinals_[row])) : 0;
  }

  constexpr bool Drops(uint64_t row_key, int64_t column) const {
    auto x = static_cast<uint32_t>(row_key + column);
    x = (x ^ x >> 16) * 0x7FEB352DU;
    x ^= static_cast<uint32_t>(row_key >> 32);
    x = (x ^ x >> 15) * 0x846CA68BU;
    return x >> 1 < threshold_;
  }

  constexpr float operator()(float sum, uint64_t row_key, int64_t column) const {
    const float passed = sum <= 0 ? 0 : sum;
    return (Drops(row_key, column) ? 0 : passed) * scale_;
  }

 private:
  const Ordinal* ordinals_;
  RandomKey key_;
  uint32_t threshold_;
  float scale_;
};

struct Activating {
  MatrixView<const float> input;
  Activation activation;
  float* out;

  // The columns of a row from `first` on, `stride` apart.
  MQGNN_PORTABLE void operator()(int64_t row, int first = 0, int stride = 1) const {
    const uint64_t key = activation.RowKey(row);
    const float* __restrict from = input.row(row);
    float* __restrict to = out + row * input.columns;
    for (int c = first; c < input.columns; c += stride) to[c] = activation(from[c], key, c);
  }
};

// The gradient of its input, a value at a time.
struct PassedGradient {
  const float* output;
  const float* upstream;
  float scale;
  float* out;

  MQGNN_PORTABLE void operator()(int64_t i) const {
    out[i] = output[i] == 0 ? 0 : upstream[i] * scale;
  }
};

void Run(Gpu& gpu, const Activating& work);
void Run(Gpu& gpu, const PassedGradient& work, int64_t values);

// A factor of a product, as `precision` has it.
constexpr float Rounded(float value, Precision precision) {
  return precision == Precision::kBfloat16 ? ToFloat(ToBfloat16(value)) : value;
}

}  // namespace mqgnn
