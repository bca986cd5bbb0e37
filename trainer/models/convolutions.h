#pragma once

#include <memory>

#include "common/device/device.h"
#include "common/kernels/views.h"
#include "trainer/models/model_spec.h"

namespace mqgnn {

// Runs recorded layers one at a time, on rows in plain memory, with the caller's own kernels in
// between. It queues work on the stream, whose device has all arrays. It hides LibTorch.
class Convolutions {
 public:
  struct Edges {
    std::span<const Ordinal> destinations;
    std::span<const Aggregation> by_relation;
    std::shared_ptr<const void> owner;  // Of both.
  };

  // The weights, and the gradient's buffer, must outlive it. Without the latter it is for
  // inference.
  Convolutions(Blueprint blueprint, Stream& stream, const float* weights, float* gradient);

  // The input must stay as it is until the layer's backward pass.
  void Forward(int layer, const Edges& edges, MatrixView<const float> input, float* output);

  // Overwrites the gradients of the layer's parameters, and that of its input.
  void Backward(int layer, const float* upstream, float* input_gradient);

 private:
  struct Record;

  Stream& stream_;
  std::shared_ptr<Record> record_;
};

// out = left x the transpose of right, on the host and by the calling thread.
void MultiplyByTranspose(MatrixView<const float> left, MatrixView<const float> right, float* out);

}  // namespace mqgnn
