#include "trainer/embed/spec.h"

#include "common/base/error.h"
#include "common/base/kinds.h"
#include "common/graph/node_types.h"

namespace mqgnn {

void EmbeddingSpec::RequireRanks(std::string_view otherwise) const {
  if (!own_context) return;
  throw InputError(
      "under --context own, two nodes' vectors are close if they have like neighbours, and not if "
      "they "
      "are linked; to recommend, train with --context shared{}",
      otherwise);
}

std::vector<std::string> EmbeddingSpec::EdgeTypesOf(const GraphInfo& graph) {
  return graph.edge_types.empty() ? std::vector<std::string>{""} : NamesOf(graph.edge_types);
}

Blueprint EmbeddingSpec::LayOut(const GraphInfo& graph) const {
  Blueprint plan{.learns_inputs = true};
  if (!has_weights()) return plan;
  if (edge_types != EdgeTypesOf(graph)) {
    throw InputError(R"(the model has weights for the edge types "{}", and the dataset has "{}")",
                     Join(edge_types, ", "), Join(EdgeTypesOf(graph), ", "));
  }
  std::vector<Relation> relations;
  relations.reserve(graph.edge_types.size());
  for (const EdgeType& type : graph.edge_types)
    relations.push_back({type.name, OrdinalsOfType(graph, type.target)});
  const ModelKind& kind = KindNamed(ModelKinds(), model, "model");
  for (int64_t index = 0; index < layers; ++index) {
    Layer layer({dim, dim, heads, false, kind.rule, dim, true}, relations,
                Format("layers.{}.", index), plan.parameters);
    const auto build = [&] { return kind.build(layer); };
    plan.layers.push_back(
        layer.Finish(relations.empty() ? build() : layer.SumOverRelations(build)));
    plan.shapes.push_back(layer.shape());
  }
  return plan;
}

}  // namespace mqgnn
