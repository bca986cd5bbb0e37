#pragma once

#include "python/binding/bindings.h"
#include "python/binding/layer_graph.h"

namespace mqgnn {

// A matrix of a block.
struct Weighing {
  Held<LayerGraph> layer;
  AggregationRule rule;

  const SparseMatrix& forward() const { return layer->Forward(rule); }
  const SparseMatrix& backward() const { return layer->Backward(rule); }
};

}  // namespace mqgnn
