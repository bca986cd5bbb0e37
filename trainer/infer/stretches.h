#pragma once

#include "common/base/chunks.h"
#include "common/base/parallel.h"
#include "common/graph/node_bitmap.h"
#include "trainer/infer/layerwise.h"

namespace mqgnn {

// The edges that lead to some nodes in one layer. They are listed on all threads, a *stretch* of
// consecutive nodes at a time, so that only a few are in memory together.
class Stretches {
 public:
  struct Stretch {
    Range positions;
    int64_t entries = 0;  // Edges and destinations.
  };
  struct Listed {
    // The matrix whose columns stand for the nodes.
    SparseMatrix& picks() {
      SparseMatrix& by_edge = edges.by_edge.sources.forward;
      return by_edge.offsets.empty() ? edges.forward : by_edge;
    }

    LayerEdges edges;   // Only the matrix, and any EdgeRows.
    LayerEdges layout;  // Of the destinations: their pairs, types, summaries and loops' EdgeRows.
    Array<NodeId> nodes;
  };

  // Whether a stretch may have so many destinations and entries. One node makes a stretch anyway.
  using Fits = std::function<bool(int64_t rows, int64_t entries)>;

  // For those that the host's threads list at the same time, within `memory`.
  static Fits OnHost(const GraphInfo& graph, const LayerShape& shape, int64_t memory);

  // The references and the nodes must outlive it.
  Stretches(const DistGraph& graph, const Model& model, int layer, std::span<const NodeId> nodes,
            const InferenceOptions& options, const Fits& fits);
  Stretches(const DistGraph& graph, const Model& model, int layer, std::span<const NodeId> nodes,
            const InferenceOptions& options, int64_t memory)
      : Stretches(graph, model, layer, nodes, options,
                  OnHost(graph.info(), model.shapes()[layer], memory)) {}

  const LayerShape& shape() const { return shape_; }
  std::span<const Stretch> all() const { return stretches_; }
  std::span<const NodeId> NodesOf(std::span<const Stretch> some) const;

  Listed List(const Stretch& stretch) const;  // Safe to call from many threads.

  // Adds their sources, and themselves. With `kept` it leaves their edges there.
  void FindSources(std::span<const Stretch> some, NodeBitmap& sources,
                   std::vector<Listed>* kept = nullptr) const;

 private:
  const DistGraph& graph_;
  const LayerShape& shape_;
  std::span<const NodeId> nodes_;
  SampleOptions sampling_;
  std::vector<Stretch> stretches_;
};

}  // namespace mqgnn
