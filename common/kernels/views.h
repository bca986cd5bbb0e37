#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

namespace mqgnn {

// A dense row-major matrix that someone else owns.
template <class T>
struct MatrixView {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;

  constexpr T* row(int64_t i) const { return data + i * columns; }
};

inline bool AllFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// Input rows of one width: consecutive from `data`, or wherever `addresses` point.
struct RowsView {
  const float* data = nullptr;
  const float* const* addresses = nullptr;
  int64_t width = 0;

  constexpr const float* row(int64_t i) const {
    return addresses != nullptr ? addresses[i] : data + i * width;
  }
  constexpr RowsView From(int64_t first) const {
    return addresses != nullptr ? RowsView{nullptr, addresses + first, width}
                                : RowsView{data + first * width, nullptr, width};
  }
};

}  // namespace mqgnn
