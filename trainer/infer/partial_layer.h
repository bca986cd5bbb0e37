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
    LayerEdges layout;  // As in Stretches::Listed.
    std::map<int, Partial> partials;  // By operation. Empty before the first edges.
  };

  // The references must outlive it. What it computes for single edges stays within `memory`.
  PartialLayer(const Model& model, int layer, Runner& runner, int64_t memory)
      : layer_(layer),
        steps_(model.blueprint().layers[layer]),
        shape_(model.shapes()[layer]),
        runner_(runner),
        memory_(memory) {}

  // The rows that the next edges come from. They must live until the next call.
  void SetSources(RowsView sources, int64_t count);
  void Add(Sums& sums, LayerEdges edges);
  void Finish(Sums sums, LayerEdges last_edges, float* output);

 private:
  void Begin(Sums& sums);
  std::vector<Array<float>> OwnValues(const Sums& sums, std::span<const int> operations,
                                      const std::map<int, std::span<const float>>& given = {});
  // Whether what crosses the edges is computed for the given ones, and not once for each source.
  bool ComputesByEdge() const { return shape_.relations.spreads || shape_.edge_width > 0; }
  void ComputeSources(const LayerEdges* edges);
  void Cross(Sums& sums, LayerEdges given);

  int layer_;
  const std::vector<Operation>& steps_;
  const LayerShape& shape_;
  Runner& runner_;
  int64_t memory_;
  LayerRows sources_;
  Array<float> together_;               // Their rows, if it ComputesByEdge.
  std::map<int, Array<float>> values_;  // By operation: those that cross the edges.
};

}  // namespace mqgnn
