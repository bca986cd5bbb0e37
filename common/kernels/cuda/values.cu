// The kernels that work on each value, or each row, alone.

#include "common/kernels/binary.h"
#include "common/kernels/columns.h"
#include "common/kernels/cuda/launch.cuh"

namespace mqgnn {
namespace {

// A warp to a row, so that its key is worked out once in each lane.
__global__ void ActivateRows(Activating work) {
  if (WarpInGrid() < work.input.rows) work(WarpInGrid(), Lane(), kLanes);
}

}  // namespace

void Run(Gpu& gpu, const Activating& work) {
  Launch(gpu, CeilDiv(work.input.rows, kWarps), 1, ActivateRows, work);
}

void Run(Gpu& gpu, const PassedGradient& work, int64_t values) { ForEach(gpu, values, work); }

void Run(Gpu& gpu, const ColumnMove& move) {
  ForEach(gpu, move.table.rows * move.weight.rows, move);
}

void Run(Gpu& gpu, const Packing& packing) { ForEach(gpu, packing.input.rows, packing); }

void Run(Gpu& gpu, const Unpacking& unpacking, int64_t rows) {
  ForEach(gpu, rows * unpacking.input.width, unpacking);
}

// A warp shares an input row, and the packed weights are small enough to stay in its cache.
void Run(Gpu& gpu, const PackedProduct& product) {
  ForEach(gpu, product.input.rows * product.weight.rows, product);
}

}  // namespace mqgnn
