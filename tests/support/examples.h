#pragma once

#include "trainer/data/tasks/labelled.h"

namespace mqgnn {

// Training examples that only give their nodes.
inline Labelled Unlabelled(const Items& items, int64_t total, int64_t batch_size) {
  Labelled examples;
  examples.nodes.assign(items.nodes.begin(), items.nodes.end());
  examples.indices.assign(items.indices.begin(), items.indices.end());
  examples.total = total;
  examples.batch_size = batch_size;
  return examples;
}

}  // namespace mqgnn
