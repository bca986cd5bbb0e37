#include "common/kernels/binary.h"

#include "common/base/parallel.h"

namespace mqgnn {

constexpr int64_t kRowsAtOnce = 256;

void Run(const Packing& packing) {
  ParallelFor(packing.input.rows, kRowsAtOnce, [&](Range rows) {
    for (int64_t i = rows.begin; i < rows.end; ++i) packing(i);
  });
}

void Run(const Unpacking& unpacking, int64_t rows) {
  const PackedRows& input = unpacking.input;
  ParallelFor(rows, kRowsAtOnce, [&](Range some) {
    for (int64_t i = some.begin; i < some.end; ++i) {
      float* out = unpacking.out + i * input.width;
      for (int64_t column = 0; column < input.width; ++column) {
        out[column] = unpacking.Value(unpacking.first + i, column);
      }
    }
  });
}

}  // namespace mqgnn
