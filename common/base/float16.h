#pragma once

#include <bit>
#include <cstdint>
#include <span>

namespace mqgnn {

// IEEE half precision, as NumPy's float16.
enum class Float16 : uint16_t {};

inline constexpr float kLargestFloat16 = 65504;

// For finite values only, which lets the loop be vectorised on any processor.
inline void WidenFinite(std::span<const Float16> values, float* out) {
  for (const Float16 value : values) {
    const auto bits = static_cast<uint32_t>(value);
    *out++ = std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * 0x1p112F;
  }
}

}  // namespace mqgnn
