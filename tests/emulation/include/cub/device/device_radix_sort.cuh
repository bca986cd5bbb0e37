#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>

#include "tests/emulation/emulation.h"

namespace cub {

struct DeviceRadixSort {
  template <class Key, class Value>
  static cudaError_t SortPairs(void* scratch, size_t& bytes, const Key* keys, Key* sorted_keys,
                               const Value* values, Value* sorted_values, int64_t count,
                               int begin_bit, int end_bit, cudaStream_t stream) {
    if (scratch == nullptr) {
      bytes = count * sizeof(int64_t);
      return cudaSuccess;
    }
    mqgnn::emulation::Add(&mqgnn::emulation::Counts::launches);
    mqgnn::emulation::Enqueue(stream, [=] {
      auto* order = static_cast<int64_t*>(scratch);
      std::iota(order, order + count, 0);
      std::ranges::stable_sort(order, order + count, {}, [&](int64_t i) {
        return (keys[i] & ((uint64_t{1} << end_bit) - 1)) >> begin_bit;
      });
      for (int64_t i = 0; i < count; ++i) {
        sorted_keys[i] = keys[order[i]];
        sorted_values[i] = values[order[i]];
      }
    });
    return cudaSuccess;
  }
};

}  // namespace cub
