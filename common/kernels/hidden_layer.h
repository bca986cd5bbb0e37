#pragma once

#include <span>

#include "common/base/array.h"
#include "common/base/bfloat16.h"
#include "common/base/random.h"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

// Whether a value is dropped depends only on the key, its row's ordinal and its column.
struct Dropout {
  float rate = 0;  // Below 1.
  RandomKey key;
  std::span<const Ordinal> ordinals;  // By row; not needed at rate 0.

  float scale() const { return 1 / (1 - rate); }
};

// The product `matrix` x `rows`, which a kernel works out tile by tile as it needs it. Without a
// matrix it stands for `rows` themselves, which must then be consecutive.
struct SummedRows {
  const SparseMatrix* matrix = nullptr;
  RowsView rows;
};

// output = dropout(relu(input x weight' + bias)). A NaN stays a NaN unless it is dropped.
//
// Both passes are threaded and vectorised, and give the same bits on any number of threads.
struct HiddenLayer {
  MatrixView<const float> weight;  // Outputs x inputs.
  const float* bias = nullptr;
  Dropout dropout;
  Precision precision = Precision::kFloat32;  // Of the forward product's factors; sums are float32.

  int64_t inputs() const { return weight.columns; }
  int64_t outputs() const { return weight.rows; }
  int64_t mask_words() const { return CeilDiv(outputs(), 64); }
};

struct HiddenActivations {
  Array<float> output;
  Array<float> input;      // Empty if no matrix was given.
  Array<uint64_t> passes;  // mask_words() per row: a bit for each output that is not zeroed.
};

// Computes `rows` rows. Several consecutive rows of `input` make one of the layer's, if that is
// wider.
HiddenActivations HiddenForward(const HiddenLayer& layer, SummedRows input, int64_t rows);

// Where HiddenBackward writes.
struct HiddenGradients {
  float* weight = nullptr;
  float* bias = nullptr;
  float* input = nullptr;  // Null if it is not needed.
};

// From the forward pass's `input` and `passes`, and the gradient of its output. The work is in
// proportion to the bits set: about a quarter of a dense product's, at a dropout of one half.
void HiddenBackward(const HiddenLayer& layer, MatrixView<const float> input, const uint64_t* passes,
                    SummedRows upstream, const HiddenGradients& gradients);

// Whether this processor multiplies bfloat16 itself. Elsewhere it is emulated, slowly.
bool HasBfloat16Products();

}  // namespace mqgnn
