#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace mqgnn {

// The type of an array's elements, in NumPy's terms.
struct DType {
  char kind = 'u';  // 'b' boolean, 'i' signed, 'u' unsigned, 'f' floating point
  int size = 1;     // bytes

  bool operator==(const DType&) const = default;

  std::string code() const { return {kind, static_cast<char>('0' + size)}; }  // "f4"

  static std::optional<DType> FromCode(std::string_view code) {
    for (const std::string_view known :
         {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"}) {
      if (code == known) return DType{.kind = code[0], .size = code[1] - '0'};
    }
    return std::nullopt;
  }

  template <class T>
  static constexpr DType Of() {
    if constexpr (std::is_enum_v<T>) {
      return Of<std::underlying_type_t<T>>();
    } else if constexpr (std::is_floating_point_v<T>) {
      return {.kind = 'f', .size = sizeof(T)};
    } else {
      return {.kind = std::is_signed_v<T> ? 'i' : 'u', .size = sizeof(T)};
    }
  }
};

}  // namespace mqgnn
