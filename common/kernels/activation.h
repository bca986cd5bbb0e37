#pragma once

#include <span>

#include "common/base/ids.h"
#include "common/base/random.h"
#include "common/kernels/views.h"

namespace mqgnn {

// Whether a value is dropped depends only on the key, its row's ordinal and its column.
struct Dropout {
  float rate = 0;  // Below 1.
  RandomKey key;
  std::span<const Ordinal> ordinals;  // By row; not needed at rate 0.

  float scale() const { return 1 / (1 - rate); }
};

// values = dropout(relu(values + bias)), in one pass. A NaN stays a NaN unless it is dropped.
void Activate(MatrixView<float> values, const float* bias, const Dropout& dropout);

// From Activate's `output` and the `upstream` gradient, writes the gradients of its values and
// bias. No mask is stored: the output is positive exactly where the gradient passes.
void ActivateBackward(const float* upstream, const float* output, float scale,
                      MatrixView<float> gradient, float* bias_gradient);

}  // namespace mqgnn
