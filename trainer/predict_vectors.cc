#include "trainer/predict_vectors.h"

#include "common/base/log.h"
#include "common/graph/scan.h"
#include "trainer/inference/layerwise.h"
#include "trainer/strategies/embedding/embed_start.h"

namespace mqgnn {

VectorResults PredictVectors(Job& job, const EmbeddingSource& source, const VectorRequest& request,
                             const Path* file) {
  std::optional<EmbeddingFile> model;
  if (job.comm.rank() == 0) model.emplace(source.model);
  const EmbeddingState state = ShareState(job.comm, model);
  if (!source.fanout.empty() && std::ssize(source.fanout) != state.spec.layers) {
    throw InputError("--eval-fanout needs a number for each layer, and the model has {}",
                     FormatCount(state.spec.layers, "layer"));
  }
  Embedding embedding(
      job, job.graph, source.table,
      {.spec = state.spec, .streams = {HostStream(), HostStream()}, .output = source.output});
  if (3 * embedding.tower_size() != std::ssize(state.tower))
    throw InputError("{} is damaged: its tower has the wrong size", source.model.string());
  if (state.slot_values > 0 && embedding.slots().values().empty())
    throw InputError(
        "the model's vectors have slots in them, and the dataset has none; partition it with them");
  if (state.spec.own_context && request.top_k > 0) WarnOfOwnContext();
  const int64_t unknown = embedding.Load(state, model ? &*model : nullptr);
  if (unknown == embedding.server().shard().layout().keys)
    throw InputError("the dataset has no node in common with the one that the model learned from");
  if (unknown > 0) {
    LogWarning(
        "the model has no row for {} or slot values, so theirs are zero; `embed --init-from` "
        "learns them",
        FormatCount(unknown, "new node"));
  }
  const auto of = [&](std::span<const Ordinal> nodes) {
    return embedding.Vectors(nodes, state.tower, source.fanout);
  };
  return WriteVectorResults(job, embedding.by_ordinal(), {state.spec.dim, of}, request, file);
}

VectorResults PredictVectors(const Job& job, const TrainedModel& trained, VectorRequest request,
                             const Path* file) {
  const ModelSpec& spec = trained.spec;
  if (request.top_k > 0) {
    if (spec.head != Head::kDot)
      throw InputError(
          "--top-k needs a run of `embed`, or of `train --task link` with the dot decoder");
    if (request.source_type.empty()) request.source_type = trained.target_types[0];
    if (request.target_type.empty()) request.target_type = trained.target_types[1];
  }
  const InferenceOptions options{.memory = job.resources.memory / 2,
                                 .layers = spec.layers - (spec.head == Head::kNone ? 1 : 0)};
  if (options.layers == 0)
    throw InputError("--embeddings needs a hidden layer, and the model has none");
  const Model model(spec, trained.calibration);
  const Array<NodeId> by_ordinal = NodesByOrdinal(job.graph);
  const auto of = [&](std::span<const Ordinal> ordinals) {
    std::vector<NodeId> nodes;
    for (const Ordinal ordinal : ordinals) nodes.push_back(by_ordinal[Index(ordinal)]);
    Array<float> vectors(std::ssize(nodes) * spec.hidden);
    Infer(job.graph, model, trained.weights, nodes, options,
          [&](Range run, MatrixView<const float> rows) {
            std::copy_n(rows.data, rows.rows * spec.hidden, &vectors[run.begin * spec.hidden]);
          });
    return vectors;
  };
  return WriteVectorResults(job, by_ordinal, {spec.hidden, of}, request, file);
}

}  // namespace mqgnn
