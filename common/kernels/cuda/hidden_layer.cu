#include "common/kernels/activation.h"
#include "common/kernels/cuda/row_sums.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

// A warp to a row, so that its key is worked out once in each lane.
__global__ void ActivateRows(Activation activation, MatrixView<float> products) {
  if (WarpInGrid() >= products.rows) return;
  const uint64_t key = activation.RowKey(WarpInGrid());
  float* row = products.row(WarpInGrid());
  for (int64_t c = Lane(); c < products.columns; c += kLanes) row[c] = activation(row[c], key, c);
}

__global__ void PassGradient(int64_t count, const float* output, const float* upstream, float scale,
                             float* gradient) {
  const int64_t i = ThreadInGrid();
  if (i < count) gradient[i] = output[i] == 0 ? 0 : upstream[i] * scale;
}

// In the fused kernel a block computes 64 rows by 256 outputs, and a thread 8 by 8 of them. The
// aggregated rows pass through shared memory a slice at a time, and the weights 8 inputs at a time.
constexpr int kOwn = 8;
constexpr int kTileRows = kWarps * kOwn;
constexpr int kTileOutputs = kLanes * kOwn;
constexpr int kStride = 8;
static_assert(kTileOutputs == kThreads && kSlice % kStride == 0);

struct FusedLayer {
  RowSums product;
  int64_t rows;
  MatrixView<const float> weight;
  Precision precision;
  Activation activation;
  float* sums;
  float* output;
};

struct Tile {
  float sums[kWarps][kOwn][kSlice];
  float weights[kStride][kTileOutputs];
  Terms terms[kWarps];
};

__device__ int64_t FirstOwnRow() { return WarpInGrid() * kOwn; }
__device__ int64_t FirstTileOutput() { return int64_t{blockIdx.y} * kTileOutputs; }

// Each warp sums the rows that it will multiply. Rows past the end count as zeros.
__device__ void Aggregate(const FusedLayer& layer, int64_t term, int64_t first, Tile& tile) {
  const int64_t terms = layer.weight.columns / layer.product.input.width;
  for (int i = 0; i < kOwn; ++i) {
    const int64_t row = FirstOwnRow() + i;
    LaneSums sums(layer.product, first);
    if (row < layer.rows) {
      sums.AddRow(row * terms + term, tile.terms[Warp()]);
      if (blockIdx.y == 0) sums.Store(layer.sums, row * terms + term);
    }
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      tile.sums[Warp()][i][k * kLanes + Lane()] = Rounded(sums[k], layer.precision);
    }
  }
}

// Each thread loads one output's weights for `inputs`, and zeros past them.
__device__ void LoadWeights(const FusedLayer& layer, Range inputs, Tile& tile) {
  const int64_t output = FirstTileOutput() + threadIdx.x;
#pragma unroll
  for (int k = 0; k < kStride; ++k) {
    const bool inside = output < layer.weight.rows && inputs.begin + k < inputs.end;
    tile.weights[k][threadIdx.x] =
        inside ? Rounded(layer.weight.row(output)[inputs.begin + k], layer.precision) : 0;
  }
}

__device__ __forceinline__ void Multiply(const Tile& tile, int at, float (&products)[kOwn][kOwn]) {
#pragma unroll
  for (int k = 0; k < kStride; ++k) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) {
        products[i][j] += tile.sums[Warp()][i][at + k] * tile.weights[k][j * kLanes + Lane()];
      }
    }
  }
}

__global__ void __launch_bounds__(kThreads) ComputeTiles(FusedLayer layer) {
  __shared__ Tile tile;
  float products[kOwn][kOwn] = {};
  const int64_t width = layer.product.input.width;
  for (int64_t term = 0; term * width < layer.weight.columns; ++term) {
    for (int64_t first = 0; first < width; first += kSlice) {
      Aggregate(layer, term, first, tile);
      for (int at = 0; at < kSlice && first + at < width; at += kStride) {
        LoadWeights(layer, {term * width + first + at, (term + 1) * width}, tile);
        __syncthreads();
        Multiply(tile, at, products);
        __syncthreads();
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int64_t row = FirstOwnRow() + i;
    if (row >= layer.rows) return;
    const uint64_t key = layer.activation.RowKey(row);
#pragma unroll
    for (int j = 0; j < kOwn; ++j) {
      const int64_t output = FirstTileOutput() + int64_t{j} * kLanes + Lane();
      if (output >= layer.weight.rows) continue;
      layer.output[row * layer.weight.rows + output] =
          layer.activation(products[i][j], key, output);
    }
  }
}

}  // namespace

void Activate(Gpu& gpu, const HiddenLayer& layer, int64_t rows, float* products) {
  Launch(gpu, CeilDiv(rows, kWarps), 1, ActivateRows, Activation(layer),
         MatrixView<float>{products, rows, layer.outputs()});
}

void ActivationGradient(Gpu& gpu, std::span<const float> output, const float* upstream, float scale,
                        float* gradient) {
  LaunchEach(gpu, std::ssize(output), PassGradient, std::ssize(output), output.data(), upstream,
             scale, gradient);
}

void HiddenForward(Gpu& gpu, const HiddenLayer& layer, SummedRows input, float* sums,
                   float* output) {
  const FusedLayer fused{.product = PrepareRowSums(gpu, *input.matrix, input.rows),
                         .rows = input.matrix->rows() * input.rows.width / layer.inputs(),
                         .weight = layer.weight,
                         .precision = layer.precision,
                         .activation = Activation(layer),
                         .sums = sums,
                         .output = output};
  Launch(gpu, CeilDiv(fused.rows, kTileRows), CeilDiv(layer.outputs(), kTileOutputs), ComputeTiles,
         fused);
}

}  // namespace mqgnn
