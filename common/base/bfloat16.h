#pragma once

#include <bit>
#include <cstdint>

namespace mqgnn {

// The upper half of a float32: its whole range, with 8 significant bits.
enum class Bfloat16 : uint16_t {};

enum class Precision : uint8_t { kFloat32, kBfloat16 };

// To the nearest, and to even on a tie. A NaN stays a NaN.
constexpr Bfloat16 ToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return static_cast<Bfloat16>((nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

constexpr float ToFloat(Bfloat16 value) {
  return std::bit_cast<float>(static_cast<uint32_t>(value) << 16);
}

}  // namespace mqgnn
