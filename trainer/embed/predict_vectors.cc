#include "trainer/embed/predict_vectors.h"

#include "common/base/log.h"
#include "common/graph/scan.h"
#include "trainer/embed/embed_start.h"
#include "trainer/infer/in_time.h"
#include "trainer/infer/shared_layers.h"

namespace mqgnn {

LoadedEmbedding::LoadedEmbedding(Job& job, const VectorSource& source) {
  std::optional<EmbeddingFile> model;
  if (job.comm.rank() == 0) model.emplace(source.model);
  state = ShareState(job.comm, model);
  InferenceOptions::RequireFanouts(source.fanout, state.spec.layers, "--eval-fanout");
  table = std::make_unique<Embedding>(
      job, job.graph, source.table,
      Embedding::Setup{
          .spec = state.spec, .streams = {HostStream(), HostStream()}, .output = source.output});
  if (3 * table->tower_size() != std::ssize(state.tower))
    throw InputError("{} is damaged: its tower has the wrong size", source.model.string());
  if (state.slot_values > 0 && table->slots().values().empty())
    throw InputError(
        "the model's vectors have slots in them, and the dataset has none; partition it with them");
  const int64_t unknown = table->Load(state, model ? &*model : nullptr);
  if (unknown == table->server().shard().layout().keys)
    throw InputError("the dataset has no node in common with the one that the model learned from");
  if (unknown > 0) {
    LogWarning(
        "the model has no row for {} or slot values, so theirs are zero; `embed --init-from` "
        "learns them",
        FormatCount(unknown, "new node"));
  }
}

VectorResults PredictVectors(Job& job, const VectorSource& source, const VectorRequest& request,
                             const Path* file) {
  // The table stays on the host, and only the ranking takes the GPU.
  std::shared_ptr<Accelerator> gpu = std::exchange(job.resources.gpu, nullptr);
  const LoadedEmbedding loaded(job, source);
  job.resources.gpu = std::move(gpu);
  const EmbeddingState& state = loaded.state;
  NamedEnds(request.ends).FitTo(nullptr);
  if (request.top_k > 0) state.spec.RequireRanks("");
  const auto of = [&](std::span<const Ordinal> nodes) {
    return loaded.table->Vectors(nodes, state.tower, source.fanout);
  };
  VectorResults results =
      WriteVectorResults(job, loaded.table->by_ordinal(), {state.spec.dim, of}, request, file);
  if (HoldsOutLearnedLinks(state.run, job.graph.info())) results.DropTest();
  return results;
}

VectorResults PredictVectors(const Job& job, const TrainedModel& trained,
                             const VectorSource& source, VectorRequest request, const Path* file) {
  const ModelSpec& spec = trained.spec;
  if (request.top_k > 0) request.ends.FitTo(&trained);
  if (spec.timed) request.time = MomentOf(job, request);
  const InferenceOptions options{.fanouts = source.fanout,
                                 .key = RandomKey::For(Purpose::kEvaluation, 0),
                                 .memory = job.memory.Of(kEvaluationShare),
                                 .layers = LayersOfVectors(spec)};
  const Model model = Model(spec, trained.calibration).On(job.graph.info());
  const Array<NodeId> by_ordinal = NodesByOrdinal(job.graph);
  std::unique_ptr<SharedLayers> all;
  if (!spec.timed && (request.top_k > 0 || (request.nodes.file.empty() && !request.sample))) {
    all = std::make_unique<SharedLayers>(
        SharedLayers::Setup{job, model, options, source.table.ScratchFolder(source.output)});
    all->Compute(trained.weights);
  }
  const auto of = [&](std::span<const Ordinal> ordinals) {
    const std::vector<NodeId> nodes = NodesOf(by_ordinal, ordinals);
    if (spec.timed) {
      return InferenceInTime(job.graph, model, options)
          .Vectors(nodes, request.time, job.gradients().stream(), trained.weights,
                   job.resources.threads);
    }
    return all ? all->Fetch(nodes) : InferRows(job.graph, model, trained.weights, nodes, options);
  };
  const NodeVectors vectors{spec.vector_width(), of, AskingOf(model, trained.weights)};
  VectorResults results = WriteVectorResults(job, by_ordinal, vectors, request, file);
  if (all) results.spilled_bytes = all->spilled_bytes();
  return results;
}

}  // namespace mqgnn
