#pragma once

#include <string>
#include <vector>

#include "trainer/model/model_spec.h"

namespace mqgnn {

// How rows of the table become a node's vector.
struct EmbeddingSpec {
  std::string model = "skipgram";  // Or the convolution of its tower.
  int64_t dim = 0;
  bool own_context = false;  // Whether a row has a second vector, for the node as a destination.
  bool normalize = false;
  std::string slots;  // As --slots lists them.
  int64_t layers = 0;
  int64_t heads = 1;
  double alpha = 0;
  std::vector<std::string> edge_types;  // Of a tower; one without a name if the graph has none.

  bool operator==(const EmbeddingSpec&) const = default;

  int64_t width() const { return own_context ? 2 * dim : dim; }
  bool has_weights() const { return layers > 0 && model != "lightgcn"; }

  // Throws InputError unless its vectors can rank links. The message ends with `otherwise`.
  void RequireRanks(std::string_view otherwise) const;

  // The tower's layers and parameters, if it has weights. Throws InputError unless the graph has
  // its edge types.
  Blueprint LayOut(const GraphInfo& graph) const;

  static std::vector<std::string> EdgeTypesOf(const GraphInfo& graph);
};

}  // namespace mqgnn
