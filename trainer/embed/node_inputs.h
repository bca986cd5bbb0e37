#pragma once

#include "common/kernels/aggregation.h"
#include "common/kernels/embedding/neighborhoods.h"
#include "trainer/embed/spec.h"
#include "trainer/embed/walk_graph.h"

namespace mqgnn {

// What leads from rows of the table to the vectors of some nodes. Its arrays are on the executor's
// device.
struct NodeInputs {
  struct Layer {
    int64_t destinations = 0;  // They are the first of its sources.
    LayerEdges edges;
  };

  Array<Row> rows;            // Each asked node's place among the vectors.
  int64_t vectors = 0;        // The distinct asked nodes.
  int64_t nodes = 0;          // With all that those depend on.
  Array<Key> ordinals;        // Of these, if the tower has weights.
  std::vector<Layer> layers;  // Input layer first.
  int64_t slots = 0;          // The rows that `pooling` gives each node, beside its own.
  Aggregation pooling;
  Array<Key> keys;  // Distinct.

  int64_t bytes() const;
};

class TooLargeForMemory : public InputError {
 public:
  using InputError::InputError;
};

// Safe to call from many threads.
class InputSampler {
 public:
  struct Options {
    std::vector<int> fanouts;  // From the asked nodes outward, for each edge type.
    int64_t memory = 0;        // For one call's arrays, and those that its computation will take.
    bool training = false;
  };

  // The references must outlive it. The slots are for the device of its executors.
  InputSampler(const EmbeddingSpec& spec, const WalkGraph& graph, const SlotLists& slots,
               Options options);

  // `nodes` may repeat, or be kNoKey. No edge between a `hidden` pair carries anything.
  NodeInputs Sample(Executor& executor, std::span<const Key> nodes, RandomKey key,
                    const KeyTable& hidden = {}) const;

 private:
  struct Draw;

  LayerEdges DrawLayer(Draw& draw) const;
  SparseMatrix DrawHop(Draw& draw, int64_t rows, NeighborDraw hop) const;
  void AddSelves(Executor& executor, LayerEdges& edges) const;
  void Pool(Draw& draw, Array<Key> ordinals, NodeInputs& inputs) const;
  void Reserve(Draw& draw, int64_t bytes) const;

  const EmbeddingSpec& spec_;
  const WalkGraph& graph_;
  SlotLists slots_;
  Options options_;
  LayerShape shape_;
};

}  // namespace mqgnn
