#pragma once

#include <map>

#include "trainer/model/runner/runner.h"

namespace mqgnn {

// A layer whose sources are taken in a chunk at a time: sums, maxima and softmaxes can all go on
// where they left off.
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

    int64_t destinations = 0;
    RowsView own;       // Their rows, if the layer reads them. They must last until Finish.
    LayerEdges layout;  // The pairs and types of a typed block.
    std::map<int, Partial> partials;  // By operation. Empty before the first edges.
  };

  // The references must outlive it.
  PartialLayer(const Model& model, int layer, Runner& runner)
      : layer_(layer),
        steps_(model.blueprint().layers[layer]),
        shape_(model.shapes()[layer]),
        runner_(runner) {}

  // The rows that the columns of the next edges stand for. They must live until the next call.
  void SetSources(RowsView sources, int64_t count);
  void Add(Sums& sums, SparseMatrix edges);
  void Finish(Sums sums, SparseMatrix last_edges, float* output);

 private:
  void Begin(Sums& sums);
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
