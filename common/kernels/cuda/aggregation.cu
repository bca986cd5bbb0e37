#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "common/kernels/aggregation_layout.h"
#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {

using Entry = SparseMatrix::Entry;

SparseMatrix AggregationMatrix(Gpu& gpu, const Block& block, AggregationRule rule) {
  SparseMatrix matrix;
  const AggregationLayout layout(block, rule, matrix, [&](auto type, int64_t count) {
    return gpu.Take<decltype(type)>(count);
  });
  const int64_t count = block.num_destinations();
  const int64_t* offsets = block.offsets.data();
  float* shares = gpu.Take<float>(count).data();
  ForEach(gpu, count + 1, [=] __device__(int64_t d) {
    layout.WriteStart(d);
    if (d == count) return;
    layout.WriteSelf(d);
    shares[d] = layout.Share(d);
  });
  ForEach(gpu, block.num_edges(), [=] __device__(int64_t e) {
    const int64_t d = RowOf(offsets, count, e);
    layout.WriteEdge(d, shares[d], e);
  });
  return matrix;
}

SparseMatrix SortIntoRows(Gpu& gpu, const uint32_t* rows, std::span<const Entry> entries,
                          int64_t count) {
  const int64_t size = std::ssize(entries);
  SparseMatrix out{.offsets = gpu.Take<int64_t>(count + 1), .entries = gpu.Take<Entry>(size)};
  uint32_t* sorted = gpu.Take<uint32_t>(size).data();
  const int bits = std::bit_width<uint64_t>(count | 1);
  size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    CheckCuda(cub::DeviceRadixSort::SortPairs(scratch, bytes, rows, sorted, entries.data(),
                                              out.entries.data(), size, 0, bits, gpu.stream()),
              "start a sort");
  };
  sort(nullptr);  // Only asks for the size.
  sort(gpu.Take<std::byte>(static_cast<int64_t>(bytes) + 1).data());
  int64_t* offsets = out.offsets.data();
  ForEach(gpu, count + 1,
          [=] __device__(int64_t row) { offsets[row] = CountUpTo(sorted, size, row - 1); });
  return out;
}

// A stable sort by column leaves each row's entries in the order that the CPU gives them.
SparseMatrix Transpose(Gpu& gpu, const SparseMatrix& matrix) {
  const int64_t rows = matrix.rows();
  const int64_t* offsets = matrix.offsets.data();
  const Entry* entries = matrix.entries.data();
  uint32_t* columns = gpu.Take<uint32_t>(matrix.entries.size()).data();
  Entry* flipped = gpu.Take<Entry>(matrix.entries.size()).data();
  ForEach(gpu, matrix.entries.size(), [=] __device__(int64_t e) {
    columns[e] = static_cast<uint32_t>(entries[e].column);
    flipped[e] = {static_cast<Row>(RowOf(offsets, rows, e)), entries[e].weight};
  });
  SparseMatrix out =
      SortIntoRows(gpu, columns, {flipped, matrix.entries.span().size()}, matrix.columns);
  out.columns = rows;
  return out;
}

}  // namespace mqgnn
