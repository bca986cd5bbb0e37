#include <gmock/gmock.h>

#include "common/base/chunks.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/infer/neighborhood.h"

namespace mqgnn {
namespace {

Model ModelOf(const ModelKind& kind, int64_t relations) {
  ModelSpec spec{kind.name, 2, 7, 6, 3, kind.has_heads ? 2 : 1};
  for (int64_t at = 0; at < relations; ++at)
    spec.relations.push_back({std::to_string(at), {0, 60}});
  spec.edge_features = 2;
  spec.summary = kind.takes_edges ? 0 : 2 * std::max<int64_t>(relations, 1);
  return Model(spec, {.weighted = kind.takes_weights});
}

// With the least memory, the sources come in chunks, and the hub's edges a few at a time.
TEST(EdgeInputs, InferenceInAnyMemoryGivesWhatOneBatchDoes) {
  const Array<NodeId> nodes = NodesIn(Range{0, 8});
  for (const int64_t relations : {0, 2}) {
    const DistGraph graph = MakeMemoryGraph({.nodes = 60,
                                             .mean_degree = 3,
                                             .relations = relations,
                                             .weighted = true,
                                             .edge_features = 2});
    for (const ModelKind& kind : ModelKinds()) {
      if (relations > 0 ? kind.rule == AggregationRule::kSymmetric : kind.relational) continue;
      SCOPED_TRACE(Format("{} with {} relations", kind.name, relations));
      const Model model = ModelOf(kind, relations);
      const std::vector<float> weights = model.spec().InitialWeights({1});
      Neighborhood batch(graph, model, nodes.Share(), {});
      ASSERT_LT(batch.rows(), INT64_MAX);
      batch.Gather(false);
      const Array<float> expected = batch.Compute(weights);
      for (const int64_t memory : {1 << 30, 6000}) {
        const Array<float> found = InferRows(graph, model, weights, nodes, {.memory = memory});
        for (int64_t at = 0; at < expected.size(); ++at)
          ASSERT_NEAR(found[at], expected[at], 1e-4 * std::max(std::abs(expected[at]), 1.0F));
      }
    }
  }
}

}  // namespace
}  // namespace mqgnn
