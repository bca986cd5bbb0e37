#include "common/base/error.h"
#include "common/base/log.h"
#include "trainer/command.h"
#include "trainer/engine/run_claim.h"
#include "trainer/engine/starting_point.h"
#include "trainer/engine/training.h"
#include "trainer/ops/runtime.h"
#include "trainer/report/run_report.h"
#include "trainer/strategies/strategies.h"

namespace mqgnn {
namespace {

// The weights, Adam's moments, their scratch and best copies, and the gradient queue.
void ReserveWeights(const Model& model, const TrainOptions& train, const Job& job) {
  Accelerator* gpu = job.resources.gpu.get();
  const int64_t memory = gpu != nullptr ? gpu->memory : job.resources.memory;
  const RacomOptions racom = train.Synchronisation();
  const int64_t pending = racom.adapt_staleness ? SyncController::kMostStaleness : racom.staleness;
  const int64_t copies = 10 + (job.comm.size() > 1 ? 3 * pending : 0);
  const int64_t needed =
      copies * model.blueprint().parameters.back().values.end * int64_t{sizeof(float)};
  if (needed > memory) {
    throw InputError(
        "the model needs {} bytes, and {} are available to this rank; lower --hidden, or raise "
        "--{}memory",
        FormatCount(needed), FormatCount(memory), gpu != nullptr ? "device-" : "");
  }
  if (gpu != nullptr) gpu->memory -= needed;
}

void LogStart(const Job& job, const Task& task, const TrainOptions& train) {
  const Accelerator* gpu = job.resources.gpu.get();
  if (gpu == nullptr && train.precision == "bf16" && !HasBfloat16Products()) {
    LogWarning("this processor has no bf16 products, so they are emulated; fp32 is faster here");
  }
  if (gpu == nullptr && (train.precision == "tf32" || train.sample_on == "device" ||
                         train.gpu_product == "fused" || train.device_cache > 0)) {
    LogWarning("on the CPU, tf32, --sample-on, --gpu-product and --device-cache have no effect");
  }
  if (const TrainOptions usual; train.full_batch() && (train.batch_size != usual.batch_size ||
                                                       std::ranges::max(train.fanout) >= 0)) {
    LogWarning(
        "--strategy full takes all examples and all neighbours, so --batch-size has no effect, and "
        "--fanout only gives the number of layers");
  }
  if (train.full_batch() && (train.cache > 0 || train.device_cache > 0))
    LogWarning("--strategy full reads each row once, so --cache and --device-cache have no effect");
  LogInfo("training {} on {} with {} of {}{}", train.model, task.Describe(),
          FormatCount(job.comm.size(), "rank"), FormatCount(job.resources.threads, "thread"),
          gpu != nullptr ? ", on " + gpu->info.name : "");
}

void LogResult(const Summary& summary, const TrainOptions& train, const RunFolder& folder) {
  if (summary.stopped_early) {
    LogInfo("stopped early: no better model in {}", FormatCount(train.patience, "validation"));
  }
  const std::string verdict = summary.outcome.Verdict();
  if (!verdict.empty()) LogWarning("{}", verdict);
  if (summary.step_seconds > 0) {
    LogInfo("{}", summary.WhereTimeWent());
    LogInfo("{}", folder.report()->Bottleneck());
  }
  LogInfo("{}model of step {} saved in {}", summary.outcome.Describe(), summary.best_step,
          folder.location().string());
}

class TrainCommand final : public Command {
 public:
  const JobOptions* Parse(const Arguments& arguments, bool silent) override {
    train_.Declare(options_);
    if (!options_.Parse(arguments, silent)) return nullptr;
    inherits_ = train_.resume;
    if (!inherits_) train_.Resolve(options_);
    claim_.emplace(train_.job, train_.output, train_.overwrite, train_.resume, silent);
    signals_.emplace();
    return &train_.job;
  }

  std::string Run(Communicator& comm) override {
    if (inherits_) {
      claim_->InheritSettings(comm, train_.SharedSettings(), options_);
      train_.Resolve(options_);
    }
    RequireSameSettings(comm, train_.SharedSettings());
    Job job = OpenJob(comm, train_.job);
    ConfigureCompute(job.resources.threads);
    Task task(job, train_);
    if (train_.metric != "auto") Metric::Named(train_.metric).RequireFits(task.spec());
    const bool lends = LearnedRows::Wanted(task.spec(), train_);
    const auto to_step = [lends](const Model& whole) {
      return lends ? whole.WithoutEmbeddings() : whole;
    };
    ReserveWeights(to_step(Model(task.spec())), train_, job);
    AllowTf32(train_.precision != "fp32");
    LogStart(job, task, train_);

    Checkpoint start = FindStartingPoint(job, task, train_,
                                         train_.resume ? claim_->Folder(comm, options_) : nullptr);
    task.Adopt(start.calibration.value());
    const Model model(task.spec(), task.calibration());
    const Model stepped = to_step(model);
    const int64_t steps = train_.TotalSteps(task.training().items().steps_per_epoch());
    std::optional<LearnedRows> learned;
    if (lends) learned.emplace(job, model.spec(), train_, steps, start);
    const std::unique_ptr<Strategy> strategy = MakeStrategy(
        job, stepped, task.training(), train_, {start.step, std::max(steps, start.step + 1)});
    RunFolder* folder = claim_->Folder(comm, options_);
    const std::optional<Summary> summary =
        Train({job, task, model, train_, start, folder, *signals_, learned ? &*learned : nullptr},
              *strategy);
    if (!summary) SignalWatch::Terminate();
    // A finished run keeps the figures of the job that took its last steps.
    if (folder != nullptr && (summary->steps > start.step || !folder->finished())) {
      folder->WriteSummary(summary->ToJson(true));
    }
    if (folder != nullptr) LogResult(*summary, train_, *folder);
    return options_.json() ? summary->ToJson(false) : "";
  }

 private:
  TrainOptions train_;
  bool inherits_ = false;  // Whether the options are complete only with those of the run.
  std::optional<RunClaim> claim_;
  std::optional<SignalWatch> signals_;
  Options options_{"train",
                   "Train a model of nodes, links or graphs, alone or as one of mpirun's ranks.",
                   "  mqgnn train dataset -o run --model gcn --fanout 15,10\n"
                   "  mqgnn train dataset -o run --task link --model gat --sampler labor\n"
                   "  mpirun -np 4 --bind-to none mqgnn train tcp://a:5601,tcp://b:5601 -o run"};
};

}  // namespace

std::unique_ptr<Command> MakeTrainCommand() { return std::make_unique<TrainCommand>(); }

}  // namespace mqgnn
