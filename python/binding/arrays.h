#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "common/base/array.h"
#include "common/base/dtype.h"
#include "common/base/error.h"

// Arrays cross to and from Python without copies. All of this needs the GIL.
namespace mqgnn {

namespace nb = nanobind;

using Numpy = nb::ndarray<nb::numpy>;
using TorchView = nb::ndarray<nb::pytorch>;

// Any object with DLPack or the buffer protocol.
template <class T, size_t kAxes = 1>
using Given = nb::ndarray<const T, nb::ndim<kAxes>, nb::c_contig, nb::device::cpu>;

template <class... Traits>
auto SpanOf(const nb::ndarray<Traits...>& array) {
  return std::span(array.data(), array.size());
}

// DLPack's type of device, and its index.
using Whereabouts = std::pair<int, int>;

// A view that keeps `owner` alive.
template <class View = Numpy>
View ViewOf(std::shared_ptr<const void> owner, const void* data, DType dtype,
            const std::vector<int64_t>& shape, Whereabouts place = {nb::device::cpu::value, 0}) {
  using enum nb::dlpack::dtype_code;
  using Owner = std::shared_ptr<const void>;
  static double nothing = 0;  // NumPy allocates for a null address.
  const nb::capsule keeper(new Owner(std::move(owner)),
                           [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
  const auto code = dtype.kind == 'f'   ? Float
                    : dtype.kind == 'i' ? Int
                    : dtype.kind == 'u' ? UInt
                                        : Bool;
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  return View(data != nullptr ? const_cast<void*>(data) : &nothing, sizes.size(), sizes.data(),
              keeper, nullptr,
              {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * dtype.size), 1}, place.first,
              place.second);
}

template <class T>
Numpy ViewOf(const Array<T>& array, const std::vector<int64_t>& shape) {
  return ViewOf(array.owner(), array.data(), DType::Of<T>(), shape);
}

template <class T>
Numpy ViewOf(const Array<T>& array) {
  return ViewOf(array, {array.size()});
}

// The kernels trust their sizes, so each that Python gives is checked.
inline void RequireSize(size_t found, int64_t expected, std::string_view what) {
  if (std::cmp_not_equal(found, expected))
    throw InputError("{}: expected {}, and got {}", what, expected, found);
}

}  // namespace mqgnn
