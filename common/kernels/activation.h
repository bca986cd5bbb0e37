#pragma once

#include "common/kernels/hidden_layer.h"

namespace mqgnn {

// What follows a hidden layer's product, for one value at a time. The CPU kernel is its vector
// form.
class Activation {
 public:
  explicit Activation(const HiddenLayer& layer)
      : bias_(layer.bias),
        ordinals_(layer.dropout.ordinals.data()),
        key_(layer.dropout.key),
        threshold_(static_cast<uint32_t>(layer.dropout.rate * 0x1p31)),
        scale_(layer.dropout.scale()) {}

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

  constexpr float operator()(float product, uint64_t row_key, int64_t column) const {
    const float sum = product + bias_[column];
    const float passed = sum <= 0 ? 0 : sum;
    return (Drops(row_key, column) ? 0 : passed) * scale_;
  }

 private:
  const float* bias_;
  const Ordinal* ordinals_;
  RandomKey key_;
  uint32_t threshold_;
  float scale_;
};

// Turns `rows` rows of input x weight' into the layer's output, in place. Only the weight's shape
// is read.
void Activate(const HiddenLayer& layer, int64_t rows, float* products);

// Its work on some of them.
inline void ActivateRange(const HiddenLayer& layer, Range rows, float* __restrict products) {
  const Activation activation(layer);
  const int width = static_cast<int>(layer.outputs());
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const uint64_t key = activation.RowKey(row);
    float* values = products + row * width;
    for (int column = 0; column < width; ++column)
      values[column] = activation(values[column], key, column);
  }
}

// A factor of a product, as `precision` has it.
constexpr float Rounded(float value, Precision precision) {
  return precision == Precision::kBfloat16 ? ToFloat(ToBfloat16(value)) : value;
}

}  // namespace mqgnn
