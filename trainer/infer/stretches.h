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
  // The columns of the edges stand for the nodes.
  struct Listed {
    LayerEdges edges;
    Array<NodeId> nodes;
  };

  // The references and the nodes must outlive it.
  Stretches(const DistGraph& graph, const Model& model, int layer, std::span<const NodeId> nodes,
            const InferenceOptions& options, int64_t memory);

  std::span<const Stretch> all() const { return stretches_; }
  std::span<const NodeId> NodesOf(std::span<const Stretch> some) const;

  Listed List(const Stretch& stretch) const;  // Safe to call from many threads.

  // Adds their sources, and themselves. With `kept` it leaves their edges there.
  void FindSources(std::span<const Stretch> some, NodeBitmap& sources,
                   std::vector<Listed>* kept = nullptr) const;

  // Calls `prepare` for as many of [0, count) at once as there are threads, and then `use` for each
  // of those in turn.
  template <class Prepare, class Use>
  static void InTurn(int64_t count, Prepare prepare, Use use) {
    for (const Range some : Chunks(count, ParallelThreads())) {
      std::vector<decltype(prepare(0))> made(some.size());
      ParallelFor(some.size(), 1,
                  [&](Range one) { made[one.begin] = prepare(some.begin + one.begin); });
      for (int64_t at = some.begin; at < some.end; ++at) use(at, std::move(made[at - some.begin]));
    }
  }

 private:
  const DistGraph& graph_;
  const LayerShape& shape_;
  std::span<const NodeId> nodes_;
  SampleOptions sampling_;
  std::vector<Stretch> stretches_;
};

}  // namespace mqgnn
