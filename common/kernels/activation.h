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

  constexpr float operator()(float product, uint64_t row_key, int64_t column) const {
    auto x = static_cast<uint32_t>(row_key + column);
    x = (x ^ x >> 16) * 0x7FEB352DU;
    x ^= static_cast<uint32_t>(row_key >> 32);
    x = (x ^ x >> 15) * 0x846CA68BU;
    const float sum = product + bias_[column];
    return x >> 1 < threshold_ || sum <= 0 ? 0 : sum * scale_;
  }

 private:
  const float* bias_;
  const Ordinal* ordinals_;
  RandomKey key_;
  uint32_t threshold_;
  float scale_;
};

// A factor of a product, as `precision` has it.
constexpr float Rounded(float value, Precision precision) {
  return precision == Precision::kBfloat16 ? ToFloat(ToBfloat16(value)) : value;
}

}  // namespace mqgnn
