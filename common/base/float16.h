#pragma once

#include <bit>
#include <cstdint>
#include <span>

namespace mqgnn {

// IEEE half precision, as NumPy's float16.
enum class Float16 : uint16_t {};

inline constexpr float kLargestFloat16 = 65504;

// These are for finite values only, which lets their loops be vectorised on any processor.
constexpr float WidenFinite(Float16 value) {
  const auto bits = static_cast<uint32_t>(value);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * 0x1p112F;
}

inline void WidenFinite(std::span<const Float16> values, float* out) {
  for (const Float16 value : values) *out++ = WidenFinite(value);
}

// Undoes that.
constexpr Float16 NarrowWidened(float value) {
  const auto bits = std::bit_cast<uint32_t>(value * 0x1p-112F);
  return static_cast<Float16>((bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF));
}

}  // namespace mqgnn
