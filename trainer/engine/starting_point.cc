#include "trainer/engine/starting_point.h"

#include "common/graph/node_types.h"
#include "trainer/inference/transfer.h"
#include "trainer/run/resuming.h"

namespace mqgnn {
namespace {

std::string DescribeOutputs(const ModelSpec& spec) {
  if (spec.scores_links()) return "a score";
  if (spec.label_kind == LabelKind::kNumber) return "a number to predict";
  return Format("{} {}", spec.classes,
                spec.label_kind == LabelKind::kClass ? "classes" : "labels, any of which may hold");
}

std::string Describe(const ModelSpec& spec) {
  constexpr std::array kHeads = {"", ", --task link", ", --task link --decoder mlp",
                                 ", --task graph", ", --task graph --pooling sum"};
  return Format("{} with {}, --hidden {}, {} and {}{}{}{}{}{}", spec.name,
                FormatCount(spec.layers, "layer"), spec.hidden,
                FormatCount(spec.features, "feature"), DescribeOutputs(spec),
                spec.heads > 1 ? Format(", --heads {}", spec.heads) : "",
                spec.residual ? ", --residual" : "", spec.layer_norm ? ", --layer-norm" : "",
                spec.binary ? ", --binary" : "", kHeads.at(Index(spec.head)));
}

// Why a run cannot go on with another value of a setting; or null.
const char* WhyFixed(const std::string& name) {
  if (name == "batch-size" || name == "seed" || name == "target-type") return "decides the batches";
  if (name == "metric" || name == "eval-negatives") return "picked its best model";
  return name == "optimizer" ? "has a state of its own" : nullptr;
}

void RequireSameModel(const Path& file, const ModelSpec& theirs, const ModelSpec& ours) {
  if (theirs == ours) return;
  throw InputError("{} is of {}, but this job trains {}", file.string(), Describe(theirs),
                   Describe(ours));
}

// `fresh` is where this job would start otherwise.
Checkpoint Resumed(CheckpointFolder::Found found, Checkpoint fresh, bool any_metric) {
  auto& [file, saved] = found;
  RequireSameDataset(file, saved.dataset, fresh.dataset, "weights");
  RequireSameModel(file, saved.spec, fresh.spec);
  if (const std::string& before = saved.settings["strategy"];
      (before == "full") != (fresh.settings["strategy"] == "full")) {
    throw InputError(
        "{} was made with --strategy {}, which decides the batches; pass that, or use --init-from",
        file.string(), before);
  }
  if (any_metric) fresh.settings["metric"] = saved.settings["metric"];
  for (const auto& [name, before] : saved.settings) {
    const auto now = fresh.settings.find(name);
    if (now == fresh.settings.end() || now->second == before) continue;
    if (const char* reason = WhyFixed(name)) {
      throw InputError("{} was made with --{} {}, which {}; pass that, or use --init-from",
                       file.string(), name, before, reason);
    }
  }
  LogResuming(file, saved.step, saved.settings, fresh.settings);
  saved.settings = fresh.settings;
  if (!saved.calibration) saved.calibration = fresh.calibration;
  return std::move(saved);
}

// A split that was drawn in another way holds out what those weights were trained on.
void RequireSameSplit(const Path& run, const TrainedModel& trained, const Task& task,
                      const GraphInfo& graph) {
  const bool links = task.spec().scores_links();
  const std::string_view kind = links ? kDrawnLinkSplit : kDrawnSplit;
  const std::string column = links ? "" : ColumnNameOf(graph, task.target_type(), kLabelColumn);
  const Transform* theirs = FindTransform(trained.transforms, kind, column);
  const Transform* ours = FindTransform(graph.transforms, kind, column);
  const bool recorded = FindTransform(trained.transforms, kGivenOptions) != nullptr;
  // Links have always been drawn by their ids, also where that is not recorded.
  if (ours == nullptr || (theirs != nullptr ? *theirs == *ours : links && !recorded)) return;
  throw InputError(
      "this dataset's split was drawn at random, and not as that of {}, so its scores would be "
      "taken on "
      "what that run was trained on; {}, or pass --no-eval",
      run.string(),
      theirs != nullptr ? "partition it with --like RUN"
                        : "give it a split that keeps those examples in training");
}

TrainedModel ModelOfRun(const Path& run, const Task& task, const DistGraph& graph, bool scored) {
  TrainedModel trained = LoadModel(ModelFileOf(run));
  if (trained.spec.inputs.empty() && trained.spec.relations.empty())
    RequireSameModel(run / kModelFile, trained.spec, task.spec());
  trained = TransferTo(graph, std::move(trained));
  RequireSameModel(run / kModelFile, trained.spec, task.spec());
  const std::vector<std::string> labels = task.label_names();
  if (const auto [theirs, ours] = std::ranges::mismatch(trained.label_names, labels);
      ours != labels.end()) {
    throw InputError(R"(class {} is "{}" in {}, but "{}" in this dataset)",
                     ours - labels.begin() + 1, *theirs, run.string(), *ours);
  }
  if (scored) RequireSameSplit(run, trained, task, graph.info());
  return trained;
}

Checkpoint Find(const DistGraph& graph, const Task& task, const TrainOptions& options,
                RunFolder* folder) {
  const ModelSpec& spec = task.spec();
  Checkpoint fresh{.spec = spec,
                   .dataset = graph.info().identity(),
                   .settings = options.SharedSettings(),
                   .calibration = task.calibration()};
  if (options.metric == "auto") fresh.settings["metric"] = task.default_metric();
  if (options.resume) {
    if (std::optional<CheckpointFolder::Found> found = folder->checkpoints().Newest()) {
      Checkpoint saved = Resumed(std::move(*found), fresh, options.metric == "auto");
      folder->ContinueFrom(saved.step, saved.metrics_bytes);
      return saved;
    }
    folder->ResumeFromStart(options.overwrite);
  }
  if (options.init_from.empty()) {
    fresh.weights = spec.InitialWeights(RandomKey::For(Purpose::kWeights, options.seed));
  } else {
    TrainedModel trained = ModelOfRun(options.init_from, task, graph, !options.no_eval);
    fresh.weights = std::move(trained.weights);
    fresh.calibration = std::move(trained.calibration);
  }
  fresh.moments.resize(2 * fresh.weights.size());
  return fresh;
}

}  // namespace

Checkpoint FindStartingPoint(const Job& job, const Task& task, const TrainOptions& options,
                             RunFolder* folder) {
  std::string content =
      job.comm.rank() == 0 ? EncodeCheckpoint(Find(job.graph, task, options, folder)) : "";
  return DecodeCheckpoint(BroadcastString(job.comm, std::move(content)), "what rank 0 sent");
}

}  // namespace mqgnn
