#pragma once

#include <map>

#include "trainer/model/runner/runner.h"

namespace mqgnn {

// A layer that is not fused, whose sources are taken in a chunk at a time: sums, maxima and
// softmaxes can all go on where they left off.
class PartialLayer {
 public:
  // Some destinations, on their way to their output.
  struct Sums {
    // What an operation that crosses the edges has so far.
    struct Partial {
      Array<float> output;
      Array<float> logs;
      Array<int32_t> winners;
      std::vector<Array<float>> asked;  // The queries, and any vector.
    };

    std::span<const Ordinal> destinations;
    RowsView own;
    LayerEdges layout;                // As if the destinations were all the sources.
    std::map<int, Partial> partials;  // By operation.
  };

  // The references must outlive it.
  PartialLayer(const Model& model, int layer, Runner& runner)
      : layer_(layer),
        steps_(model.blueprint().layers[layer]),
        shape_(model.shapes()[layer]),
        runner_(runner) {}

  // `own` has the destinations' rows, and `layout` the pairs and types of a typed block. The views
  // must last until Finish.
  Sums Begin(std::span<const Ordinal> destinations, RowsView own, LayerEdges layout);

  // The rows that the columns of the next edges stand for. They must live until the next call.
  void SetSources(RowsView sources, int64_t count);
  void AddEdges(Sums& sums, SparseMatrix edges);

  Array<float> Finish(const Sums& sums);

 private:
  std::vector<Array<float>> OwnValues(const Sums& sums, std::span<const int> operations,
                                      const std::map<int, std::span<const float>>& given = {});
  void ComputeSources(const LayerEdges* spread);

  int layer_;
  const std::vector<Operation>& steps_;
  const LayerShape& shape_;
  Runner& runner_;
  LayerRows sources_;
  Array<float> together_;               // Their rows, if the layer spreads.
  std::map<int, Array<float>> values_;  // By operation: those that cross the edges.
};

}  // namespace mqgnn
