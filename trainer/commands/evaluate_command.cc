#include <ctime>
#include <nlohmann/json.hpp>

#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/graph/edge_data.h"
#include "trainer/commands/command.h"
#include "trainer/commands/evaluation.h"
#include "trainer/commands/held_out.h"
#include "trainer/infer/transfer.h"
#include "trainer/model/runner/runtime.h"
#include "trainer/run/report/page.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

using Json = nlohmann::ordered_json;

class EvaluateCommand final : public Command {
 public:
  const JobOptions* Parse(const Arguments& arguments, bool silent) override {
    options_.Text("RUN", "DIR", run_, "The run folder of a trained model").required = true;
    train_.job.DeclareGraph(options_);
    options_.Group("Scores");
    options_.Text("--examples", "FILE", train_.task.examples.file,
                  "Labels of nodes, in place of the dataset's: a table with id, label, and perhaps "
                  "time and split");
    options_.Text("--no-label", "TEXT", train_.task.examples.no_label,
                  "What marks one without a label, if not as in the run");
    options_.Choice("--split", split_, {"auto", "valid", "test", "all"},
                    "auto is the test; or all of --examples, if they have no split and the run has "
                    "not learned from them");
    DeclareMetric(options_, train_.task.metric, "");
    options_.Find("metric")->help = "One of train's metrics; auto is the run's";
    options_.Text("-o,--output", "FILE", output_, "Also write a report, as an .html page");
    options_.Flag("--overwrite", overwrite_, "Replace a page that is already there");
    train_.job.DeclareResources(options_);
    train_.job.DeclareGpuUse(options_);
    if (!options_.Parse(arguments, silent)) return nullptr;
    if (train_.task.examples.file.empty() && (split_ == "all" || options_.Given("no-label"))) {
      throw InputError(
          "--split all and --no-label are for --examples; to score all of a dataset's labels, "
          "partition it with --like RUN --split 0,0,1");
    }
    if (!silent && !train_.job.other_rank) {
      ModelFileOf(run_);
      if (!output_.empty()) CheckPageOutput(output_, overwrite_);
    }
    return &train_.job;
  }

  std::string Run(Communicator& comm) override {
    TrainedModel trained = LoadTrained(comm, run_, "evaluate");
    FollowRun(comm, trained);
    Job job = OpenJob(comm, train_.job);
    ConfigureCompute(job.resources.threads);
    trained = TransferTo(job.graph, std::move(trained));
    const Task task(job, train_.ForTask(),
                    {trained.spec, trained.calibration, trained.label_names});
    RequireUnseen(trained, task, job.graph.info());
    const Metric metric = task.metric();
    metric.RequireFits(task.spec());
    const Model model = Model(trained.spec, trained.calibration).On(job.graph.info());
    LearnedRows learned(job, {.spec = trained.spec, .in_table = false, .table = train_.table});
    Evaluation evaluation({job, task, model, learned, train_, metric, /*validates=*/false});
    const Split split = split_ == "valid" ? Split::kValid : Split::kTest;
    const std::optional<Score> score =
        evaluation.Has(split) ? evaluation.Exactly(std::array{split}, nullptr, trained.weights)[0]
                              : std::nullopt;
    if (!score) {
      throw InputError("{} has nothing in the {} split; {}",
                       task.listed() != nullptr ? train_.task.examples.file : "the dataset",
                       kSplitNames[Index(split)],
                       task.listed() != nullptr ? "pass --split all to score every row"
                                                : "partition it with --like RUN and a split");
    }
    if (!std::isfinite(score->loss))
      throw Error("the model's output is not finite; check the scale of the features");
    Outcome outcome{.metric = metric.name, .baseline = task.baseline_name()};
    Outcome::Scores& scores = split == Split::kTest ? outcome.test : outcome.valid;
    scores = evaluation.BesideBaseline(split, *score);
    if (job.resources.gpu) job.resources.gpu->comm->Finish();
    if (comm.rank() != 0) return "";
    return Report(outcome, scores.examples, evaluation.details());
  }

 private:
  // Unless all labels are asked for.
  void RequireUnseen(const TrainedModel& trained, const Task& task, const GraphInfo& graph) const {
    const bool listed = task.listed() != nullptr;
    if (listed && split_ == "all") return;
    if (!listed && GivenOption(graph, "split") == "0,0,1")
      return LogWarning("--split 0,0,1 scores all labels, also any that the model was trained on");
    RequireHeldOut(run_, trained, task, graph,
                   listed ? "pass --split all"
                          : "to score all labels, partition it with --like RUN --split 0,0,1");
  }

  // Scores as the run did.
  void FollowRun(Communicator& comm, const TrainedModel& trained) {
    using enum TaskOptions::Kind;
    TaskOptions& task = train_.task;
    const ModelSpec& spec = trained.spec;
    task.kind = spec.scores_links() ? kLink
                : spec.labels_edges ? kEdge
                : spec.pools()      ? kGraph
                                    : kNode;
    if (task.kind != kNode && !task.examples.file.empty())
      throw InputError("--examples is for a model of nodes; put these labels in the dataset");
    if (task.examples.file.empty() && !trained.calibration.learned.empty())
      throw InputError("the model learned the labels of a table; pass such a one in --examples");
    task.target_type = task.kind == kNode ? trained.target_types[0] : "";
    task.examples.whole = split_ == "auto" ? std::nullopt : std::optional(split_ == "all");
    train_.run.output = std::filesystem::temp_directory_path() / "evaluation";
    TrainOptions earlier;
    Options saved("train", "", "");
    earlier.Declare(saved);
    Json settings = Json::object();
    if (comm.rank() == 0) {
      for (const ConfigEntry& entry : RunFolder::SettingsOf(run_))
        settings[entry.key] = entry.value;
      if (const std::optional<std::string> metric = RunFolder::MetricOf(run_))
        settings["metric"] = *metric;
    }
    settings = Json::parse(BroadcastString(comm, JsonText(settings)));
    for (const char* key :
         {"metric", "seed", "eval-negatives", "eval-users", "no-label", "by-weight"}) {
      if (settings.contains(key)) saved.Inherit(key, settings[key], run_);
    }
    if (task.metric == "auto") task.metric = earlier.task.metric;
    if (!options_.Given("no-label")) task.examples.no_label = earlier.task.examples.no_label;
    task.eval_negatives = earlier.task.eval_negatives;
    train_.sampling.seed = earlier.sampling.seed;
    train_.sampling.by_weight = earlier.sampling.by_weight;
    train_.run.eval_users = earlier.run.eval_users;
  }

  std::string Report(const Outcome& outcome, int64_t examples, const std::string& details) const {
    if (const std::string verdict = outcome.Verdict(); !verdict.empty()) LogWarning("{}", verdict);
    Json summary = outcome.ToJson();
    summary["examples"] = examples;
    const Json parsed = details.empty() ? Json() : Json::parse(details);
    if (!output_.empty()) {
      CheckPageOutput(output_, overwrite_);
      WriteFileAtomically(output_,
                          PageOf(PageKind::kReport, {{"name", ShownPath(run_).filename().string()},
                                                     {"version", VersionText()},
                                                     {"state", "evaluated"},
                                                     {"written", std::time(nullptr)},
                                                     {"summary", summary},
                                                     {"details", parsed},
                                                     {"settings", Json::object()}}));
    }
    summary["details"] = parsed;
    return options_.json() ? JsonText(summary)
                           : Format("{}{}", outcome.Describe(), FormatCount(examples, "example"));
  }

  std::string run_;
  TrainOptions train_;
  std::string split_ = "auto";
  std::string output_;
  bool overwrite_ = false;
  Options options_{"evaluate",
                   "Score a trained model on labels or held-out links, without training.",
                   "  mqgnn evaluate run dataset\n"
                   "  mqgnn evaluate run tomorrow --examples later.csv -o report.html"};
};

}  // namespace

std::unique_ptr<Command> MakeEvaluateCommand() { return std::make_unique<EvaluateCommand>(); }

}  // namespace mqgnn
