#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "common/base/files.h"

namespace mqgnn {

struct SyntheticShape {
  int64_t nodes = 100'000;
  int64_t degree = 16;  // Mean, with reverse edges and before repeats are merged.
  int64_t features = 64;
  int64_t classes = 10;
  double train_share = 0.6;  // The other nodes are halved into validation and test.
  int64_t seed = 0;
  // Larger communities and hubs, and noisier labels and features.
  bool hard = false;

  int64_t edges() const { return nodes * degree / 2; }
};

// Shapes that follow public data sets, by name.
const std::map<std::string, SyntheticShape>& NamedShapes();

// Writes a random graph as a new folder of .npy arrays, in constant memory. It has communities and
// skewed degrees; a community mostly shares a class, and features are too noisy to tell the class
// well without the edges.
void WriteSyntheticGraph(const SyntheticShape& shape, const Path& folder);

}  // namespace mqgnn
