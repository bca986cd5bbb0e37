#pragma once

#include <cstdint>

namespace mqgnn {

// out = left x right, where `left` may have any layout and the others have consecutive rows. Each
// value is summed in an order that depends on the sizes alone.
struct MatrixProduct {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  const float* left;
  int64_t row_stride;  // This and the next are of `left`.
  int64_t depth_stride;
  const float* right;
  float* out;
};

// Threaded and vectorised.
void Run(const MatrixProduct& product);

}  // namespace mqgnn
