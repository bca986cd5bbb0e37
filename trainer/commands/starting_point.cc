#include "trainer/commands/starting_point.h"

#include "trainer/commands/held_out.h"
#include "trainer/infer/transfer.h"

namespace mqgnn {
namespace {

std::string DescribeOutputs(const ModelSpec& spec) {
  if (spec.scores_links()) return "a score";
  if (spec.label_kind == LabelKind::kNumber) return "a number to predict";
  return Format("{} {}", spec.classes,
                spec.label_kind == LabelKind::kClass ? "classes" : "labels, any of which may hold");
}

std::string Describe(const ModelSpec& spec) {
  constexpr std::array kHeads = {"",
                                 ", --task link",
                                 ", --task link --decoder mlp",
                                 ", --task graph",
                                 ", --task graph --pooling sum",
                                 ", a decoder of pairs",
                                 ", --task link --decoder complex",
                                 ", --task link --decoder distmult"};
  return Format("{} with {}, --hidden {}, {} and {}{}{}{}{}{}{}", spec.name,
                FormatCount(spec.layers, "layer"), spec.hidden,
                FormatCount(spec.features, "feature"), DescribeOutputs(spec),
                spec.edge_features > 0 && !spec.timed
                    ? ", " + FormatCount(spec.edge_features, "edge feature")
                    : "",
                spec.heads > 1 ? Format(", --heads {}", spec.heads) : "",
                spec.residual ? ", --residual" : "", spec.layer_norm ? ", --layer-norm" : "",
                spec.binary ? ", --binary" : "", kHeads.at(Index(spec.head)));
}

void RequireSameModel(const Path& file, const ModelSpec& theirs, const ModelSpec& ours) {
  if (theirs == ours) return;
  throw InputError("{} is of {}, but this job trains {}", file.string(), Describe(theirs),
                   Describe(ours));
}

// `fresh` is where this job would start otherwise.
void Resume(RunClaim& claim, const Path& file, Checkpoint& saved, Checkpoint fresh) {
  std::map<std::string, std::string>& before = saved.run.settings;
  if (saved.run.dataset == fresh.run.dataset) RequireSameModel(file, saved.spec, fresh.spec);
  if ((before["strategy"] == "full") != (fresh.run.settings["strategy"] == "full")) {
    throw InputError(
        "{} was made with --strategy {}, which decides the batches; pass that, or use --init-from",
        file.string(), before["strategy"]);
  }
  if (claim.options().TextOf("metric") == "auto") fresh.run.settings["metric"] = before["metric"];
  claim.Resume(file, saved.run, fresh.run, "weights");
  if (saved.calibration) return;
  saved.calibration = fresh.calibration;  // It is of version 2, whose models weigh no edge.
  saved.calibration.value().weighted = false;
}

TrainedModel ModelOfRun(const Path& run, const Task& task, const DistGraph& graph, bool scored) {
  TrainedModel trained = LoadModel(ModelFileOf(run));
  if (trained.spec.inputs.empty() && trained.spec.relations.empty())
    RequireSameModel(run / kModelFile, trained.spec, task.spec());
  trained.calibration.weighted = task.calibration().weighted;
  trained = TransferTo(graph, std::move(trained));
  RequireSameModel(run / kModelFile, trained.spec, task.spec());
  const std::vector<std::string> labels = task.label_names();
  if (const auto [theirs, ours] = std::ranges::mismatch(trained.label_names, labels);
      ours != labels.end()) {
    throw InputError(R"(class {} is "{}" in {}, but "{}" in this dataset)",
                     ours - labels.begin() + 1, *theirs, run.string(), *ours);
  }
  if (scored) RequireHeldOut(run, trained, task, graph.info(), "pass --no-eval");
  return trained;
}

StartingPoint Find(const Job& job, const Task& task, const TrainOptions& options, RunClaim& claim) {
  Checkpoint fresh{claim.FreshState(job), task.spec(), task.calibration()};
  if (task.listed() != nullptr) fresh.run.dataset += task.listed()->digest();
  fresh.run.settings["metric"] = task.metric().name;
  if (options.strategy.full_batch()) fresh.run.settings["batch-size"] = "all";
  if (options.run.resume) {
    RunFolder& folder = *claim.Folder(job.comm);
    Checkpoint saved;
    std::shared_ptr<const TensorFile> file;
    const auto open = [&](const Path& path) {
      file = std::make_shared<TensorFile>(saved.Open(path));
    };
    if (const std::optional<Path> found = folder.checkpoints().OpenNewest(open)) {
      Resume(claim, *found, saved, fresh);
      return {saved,
              [file](int64_t first, std::span<float> values) { file->Read(4 * first, values); }};
    }
    folder.ResumeFromStart(options.run.overwrite);
  }
  if (options.run.init_from.empty()) return {fresh};
  TrainedModel trained = ModelOfRun(options.run.init_from, task, job.graph, !options.run.no_eval);
  fresh.calibration = std::move(trained.calibration);
  return {fresh, [weights = std::move(trained.weights)](int64_t first, std::span<float> values) {
            std::copy_n(weights.begin() + first, values.size(), values.begin());
          }};
}

}  // namespace

StartingPoint FindStartingPoint(const Job& job, const Task& task, const TrainOptions& options,
                                RunClaim& claim) {
  StartingPoint start = job.comm.rank() == 0 ? Find(job, task, options, claim) : StartingPoint();
  start.checkpoint = Checkpoint::Decode(BroadcastString(job.comm, start.checkpoint.Encode()));
  return start;
}

}  // namespace mqgnn
