#pragma once

#include <cstring>

#include "common/base/array.h"

namespace mqgnn {

// Copies the rows at `address_of(0)`, `address_of(1)`... together. It requests each well before it
// is copied, so that many wait for memory at once.
template <class AddressOf>
Array<std::byte> CopyRows(int64_t count, int64_t row_bytes, AddressOf address_of) {
  constexpr int64_t kLine = 64;
  Array<std::byte> out(count * row_bytes);
  const auto copy = [&, to = out.data()](auto bytes, int64_t ahead) {
    for (int64_t i = 0; i < count; ++i) {
      const auto* later = reinterpret_cast<const char*>(address_of(std::min(i + ahead, count - 1)));
      for (int64_t at = 0; at < std::min<int64_t>(bytes, 8 * kLine); at += kLine)
        __builtin_prefetch(later + at);
      std::memcpy(to + i * bytes, address_of(i), bytes);
    }
  };
  row_bytes == 8   ? copy(std::integral_constant<int64_t, 8>(), 48)
  : row_bytes == 4 ? copy(std::integral_constant<int64_t, 4>(), 48)
  : row_bytes == 1 ? copy(std::integral_constant<int64_t, 1>(), 48)
                   : copy(row_bytes, row_bytes > 2 * kLine ? 12 : 32);
  return out;
}

}  // namespace mqgnn
