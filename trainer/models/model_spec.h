#pragma once

#include <string>
#include <vector>

#include "common/base/random.h"
#include "common/kernels/aggregation.h"

namespace mqgnn {

// A named tensor inside the model's flat buffer of weights.
struct Parameter {
  std::string name;
  std::vector<int64_t> shape;
  Range values;
  float initial_bound = 0;  // It starts uniform in [-bound, bound].
};

// A model's architecture. It holds no weights and needs no LibTorch.
struct ModelSpec {
  std::string name;
  int64_t layers = 0;
  int64_t features = 0;
  int64_t hidden = 0;
  int64_t classes = 0;

  std::vector<LayerShape> Shapes() const;  // Input layer first. Throws for an unknown name.
  bool NeedsSourceDegrees() const;
  bool operator==(const ModelSpec&) const = default;

  // For one read from a file: throws unless its parameters can be counted without overflow.
  void RequirePlausible(int64_t most_layers) const;

  // Each layer's weight, of shape (output, aggregated width), then its bias.
  std::vector<Parameter> Parameters() const;
  std::vector<float> InitialWeights(RandomKey key) const;
};

std::vector<std::string> ModelNames();

}  // namespace mqgnn
