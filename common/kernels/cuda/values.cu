// The kernels that work on each value, or each row, alone.

#include "common/kernels/binary.h"
#include "common/kernels/columns.h"
#include "common/kernels/cuda/launch.cuh"

namespace mqgnn {
namespace {

template <class Work>
__global__ void RunEach(Work work, int64_t count) {
  if (ThreadInGrid() < count) work(ThreadInGrid());
}

// A warp to a row, so that its key is worked out once in each lane.
__global__ void ActivateRows(Activating work) {
  if (WarpInGrid() < work.input.rows) work(WarpInGrid(), Lane(), kLanes);
}

template <class Work>
void Queue(Gpu& gpu, const Work& work, int64_t count) {
  LaunchEach(gpu, count, RunEach<Work>, work, count);
}

}  // namespace

void Run(Gpu& gpu, const Activating& work) {
  Launch(gpu, CeilDiv(work.input.rows, kWarps), 1, ActivateRows, work);
}

void Run(Gpu& gpu, const PassedGradient& work, int64_t values) { Queue(gpu, work, values); }

void Run(Gpu& gpu, const ColumnMove& move) { Queue(gpu, move, move.table.rows * move.weight.rows); }

void Run(Gpu& gpu, const Packing& packing) { Queue(gpu, packing, packing.input.rows); }

void Run(Gpu& gpu, const Unpacking& unpacking, int64_t rows) {
  Queue(gpu, unpacking, rows * unpacking.input.width);
}

// A warp shares an input row, and the packed weights are small enough to stay in its cache.
void Run(Gpu& gpu, const PackedProduct& product) {
  Queue(gpu, product, product.input.rows * product.weight.rows);
}

}  // namespace mqgnn
