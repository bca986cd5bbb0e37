#include "trainer/engine/starting_point.h"

#include "common/base/host.h"
#include "common/base/log.h"

namespace mqgnn {
namespace {

std::string Describe(const ModelSpec& spec) {
  return Format("{} with {}, --hidden {}, {} and {} classes", spec.name,
                FormatCount(spec.layers, "layer"), spec.hidden,
                FormatCount(spec.features, "feature"), spec.classes);
}

void RequireSameModel(const Path& file, const ModelSpec& theirs, const ModelSpec& ours) {
  if (theirs == ours) return;
  throw InputError("{} is of {}, but this job trains {}", file.string(), Describe(theirs),
                   Describe(ours));
}

// `fresh` is where this job would start otherwise.
Checkpoint Resumed(CheckpointFolder::Found found, const Checkpoint& fresh) {
  auto& [file, saved] = found;
  if (saved.dataset != fresh.dataset) {
    throw InputError(
        "{} is of dataset {}, but this one is {}; to take only its weights, use --init-from",
        file.string(), saved.dataset, fresh.dataset);
  }
  RequireSameModel(file, saved.spec, fresh.spec);
  std::vector<std::string> changes;
  for (const auto& [name, before] : saved.settings) {
    const auto now = fresh.settings.find(name);
    if (now == fresh.settings.end() || now->second == before) continue;
    if (name == "batch-size" || name == "seed") {
      throw InputError(
          "{} was made with --{} {}, which decides the batches; pass that, or use --init-from",
          file.string(), name, before);
    }
    if (name != "epochs" && name != "steps")
      changes.push_back(Format("{} from {} to {}", name, before, now->second));
  }
  if (!changes.empty()) LogWarning("resuming with other settings: {}", Join(changes, "; "));
  LogInfo("resuming after step {}, from {}", saved.step, file.string());
  saved.settings = fresh.settings;
  return std::move(saved);
}

std::vector<float> WeightsOfRun(const Path& run, const ModelSpec& spec, const GraphInfo& graph) {
  TrainedModel trained = LoadModel(ModelFileOf(run));
  RequireSameModel(run / kModelFile, trained.spec, spec);
  trained.CheckFits(graph);
  const std::vector<std::string>& labels = graph.GetColumn(kLabelColumn).categories;
  if (const auto [theirs, ours] = std::ranges::mismatch(trained.label_names, labels);
      ours != labels.end()) {
    throw InputError(R"(class {} is "{}" in {}, but "{}" in this dataset)",
                     ours - labels.begin() + 1, *theirs, run.string(), *ours);
  }
  return std::move(trained.weights);
}

Checkpoint Find(const GraphInfo& graph, const ModelSpec& spec, const TrainOptions& options,
                RunFolder* folder) {
  Checkpoint fresh{
      .spec = spec, .dataset = graph.fingerprint, .settings = options.SharedSettings()};
  if (options.resume) {
    if (std::optional<CheckpointFolder::Found> found = folder->checkpoints().Newest()) {
      Checkpoint saved = Resumed(std::move(*found), fresh);
      folder->ContinueFrom(saved);
      return saved;
    }
    if (folder->finished() && !options.overwrite) {
      throw InputError(
          "{} holds a finished run without checkpoints; pass --overwrite to start again",
          options.output);
    }
    LogInfo("{} has no checkpoint, so the run starts from the beginning on {}", options.output,
            HostName());
  }
  fresh.weights = options.init_from.empty()
                      ? spec.InitialWeights(RandomKey::For(Purpose::kWeights, options.seed))
                      : WeightsOfRun(options.init_from, spec, graph);
  fresh.moments.resize(2 * fresh.weights.size());
  return fresh;
}

}  // namespace

Checkpoint FindStartingPoint(const Job& job, const ModelSpec& spec, const TrainOptions& options,
                             RunFolder* folder) {
  std::string content =
      job.comm.rank() == 0 ? EncodeCheckpoint(Find(job.graph.info(), spec, options, folder)) : "";
  return DecodeCheckpoint(BroadcastString(job.comm, std::move(content)), "what rank 0 sent");
}

}  // namespace mqgnn
