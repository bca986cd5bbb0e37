#pragma once

#include "trainer/embed/node_inputs.h"
#include "trainer/model/runner/runner.h"

namespace mqgnn {

// Turns rows of the table into nodes' vectors, and the vectors' gradient into that of the rows:
//
//   x = the node's row + the sum over its slots of softsign(the sum of their values' rows)
//   h = alpha x + (1 - alpha) (the sum over the edge types of a convolution of h), for each layer
class Encoder {
 public:
  // The spec and the tower's buffers must outlive it. Without a gradient it is for inference.
  Encoder(const EmbeddingSpec& spec, const Blueprint& tower, std::span<const float> weights,
          std::span<float> gradient = {});

  // From the rows of the inputs' keys. The result lasts until the next call of either function.
  const float* Forward(Executor& executor, const std::shared_ptr<const NodeInputs>& inputs,
                       Array<float> rows);

  // Also gives the tower's gradient, which Forward sets to zero.
  Array<float> Backward(Executor& executor, Array<float> gradient);

 private:
  Array<float> Convolve(Executor& executor, int layer);
  Array<float> TowerGradient(Executor& executor, Array<float> gradient);
  NormalizeRows Normalization();

  const EmbeddingSpec& spec_;
  Model tower_;
  std::span<const float> weights_;
  std::span<float> gradient_;
  std::optional<Runner> runner_;  // Of the last Forward, if the tower has weights.
  std::shared_ptr<const NodeInputs> inputs_;
  Array<float> pooled_;
  std::vector<Array<float>> levels_;  // x, and each layer's h.
  Array<float> factors_;
};

}  // namespace mqgnn
