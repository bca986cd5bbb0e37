#pragma once

#include <functional>

#include "trainer/model/runner/runner.h"

namespace mqgnn {

// A layer that is not fused, on its way to the output of some destinations. Their sources are
// taken in a chunk at a time: sums, maxima and softmaxes can all go on where they left off.
class PartialLayer {
 public:
  // `own` starts with the destinations' rows. All arguments must outlive this object.
  PartialLayer(const Model& model, int layer, std::span<const float> weights,
               std::span<const Ordinal> destinations, RowsView own);

  // The rows that the columns of the next edges stand for. They must live until the next call.
  void SetSources(RowsView sources, int64_t count);

  // Takes in the edges of the destinations from `first` on, which `edges_of` gives by relation.
  void AddEdges(int64_t first, const std::function<SparseMatrix(int relation)>& edges_of);

  Array<float> Finish(Range destinations);

 private:
  // An operation that crosses the edges.
  struct Crossing {
    int operation;
    Array<float> output;
    Array<float> logs;
    Array<int32_t> winners;
    Array<float> queries;
    Array<float> keys;
    Array<float> values;
    RowsView rows;  // Of the values, which may be the sources themselves.
  };

  // For the destinations at these positions.
  Array<float> ValueOf(int operation, Range positions, std::span<const float* const> given = {});

  const Model& model_;
  int layer_;
  const std::vector<Operation>& steps_;
  std::span<const float> weights_;
  Runner runner_;
  std::span<const Ordinal> destinations_;
  RowsView own_;
  std::vector<Crossing> crossings_;
};

}  // namespace mqgnn
