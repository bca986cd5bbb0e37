#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "common/kernels/aggregation_layout.h"
#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

using Entry = SparseMatrix::Entry;

// A thread to an edge, and to a destination.
__global__ void LayOut(AggregationLayout layout, const int64_t* offsets, int64_t destinations) {
  const int64_t i = ThreadInGrid();
  if (i <= destinations) layout.WriteStart(i);
  if (i < destinations) layout.WriteSelf(i);
  if (i >= offsets[destinations]) return;
  const int64_t d = RowOf(offsets, destinations, i);
  layout.WriteEdge(d, layout.Share(d), i);
}

__global__ void FlipEntries(const int64_t* offsets, int64_t rows, const Entry* entries,
                            uint32_t* columns, Entry* flipped) {
  const int64_t e = ThreadInGrid();
  if (e >= offsets[rows]) return;
  columns[e] = static_cast<uint32_t>(entries[e].column);
  flipped[e] = {static_cast<Row>(RowOf(offsets, rows, e)), entries[e].weight};
}

__global__ void FindStarts(const uint32_t* sorted, int64_t count, int64_t rows, int64_t* offsets) {
  if (ThreadInGrid() <= rows)
    offsets[ThreadInGrid()] = CountUpTo(sorted, count, ThreadInGrid() - 1);
}

}  // namespace

SparseMatrix AggregationMatrix(Gpu& gpu, const Block& block, AggregationRule rule) {
  SparseMatrix matrix;
  const AggregationLayout layout(block, rule, matrix, [&](auto type, int64_t count) {
    return gpu.Take<decltype(type)>(count);
  });
  LaunchEach(gpu, std::max(block.num_destinations() + 1, block.num_edges()), LayOut, layout,
             block.offsets.data(), block.num_destinations());
  return matrix;
}

// A stable sort by column leaves each row's entries in the order that the CPU gives them.
SparseMatrix Transpose(Gpu& gpu, const SparseMatrix& matrix) {
  const int64_t count = matrix.entries.size();
  SparseMatrix out{.columns = matrix.rows(),
                   .offsets = gpu.Take<int64_t>(matrix.columns + 1),
                   .entries = gpu.Take<Entry>(count)};
  uint32_t* columns = gpu.Take<uint32_t>(count).data();
  uint32_t* sorted = gpu.Take<uint32_t>(count).data();
  Entry* flipped = gpu.Take<Entry>(count).data();
  LaunchEach(gpu, count, FlipEntries, matrix.offsets.data(), matrix.rows(), matrix.entries.data(),
             columns, flipped);
  const int bits = std::bit_width<uint64_t>(matrix.columns | 1);
  size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    CheckCuda(cub::DeviceRadixSort::SortPairs(scratch, bytes, columns, sorted, flipped,
                                              out.entries.data(), count, 0, bits, gpu.stream()),
              "start a sort");
  };
  sort(nullptr);  // Only asks for the size.
  sort(gpu.Take<std::byte>(static_cast<int64_t>(bytes) + 1).data());
  LaunchEach(gpu, out.offsets.size(), FindStarts, sorted, count, out.rows(), out.offsets.data());
  return out;
}

}  // namespace mqgnn
