#include "trainer/engine/training.h"

#include <cmath>

#include "common/base/error.h"
#include "common/base/log.h"
#include "trainer/engine/evaluation.h"
#include "trainer/run/progress.h"

namespace mqgnn {
namespace {

class TrainingLoop {
 public:
  TrainingLoop(const Job& job, const Model& model, const TrainOptions& options, RunFolder* folder)
      : job_(job),
        info_(job.graph.info()),
        model_(model),
        options_(options),
        folder_(folder),
        steps_per_epoch_(StepsPerEpoch(info_, options)),
        steps_(options.TotalSteps(steps_per_epoch_)),
        validates_(!options.no_eval && info_.items(Split::kValid) > 0),
        validation_(validates_ ? job.OwnItems(Split::kValid) : LabelledItems()),
        best_{.spec = model.spec(),
              .label_names = info_.GetColumn(kLabelColumn).categories,
              .feature_names = info_.GetColumn(kFeatureColumn).field_names,
              .directed = info_.directed},
        optimizer_(options.learning_rate, options.weight_decay),
        stream_(job.gradients().stream()),
        racom_(job.gradients(), optimizer_,
               model.spec().InitialWeights(RandomKey::For(Purpose::kWeights, options.seed)),
               options.Synchronisation(), std::bind_front(&TrainingLoop::OnLoss, this)),
        stopping_(options.patience),
        meter_(model.spec().layers) {
    if (folder != nullptr) progress_.emplace(steps_, steps_per_epoch_);
    if (!validates_ && !options.no_eval) {
      LogWarning("the dataset has no validation nodes, so the last model is kept");
    }
  }

  Summary Run(Strategy& strategy) {
    int64_t step = 0;
    Event began = stream_.Record();
    while (step < steps_ && !stopping_.exhausted()) {
      StepWork work =
          strategy.Step(racom_.ScratchWeights(), {racom_.GradientBuffer(), racom_.LossBuffer()});
      Racom::Waits waits = racom_.Submit(work.own_share);
      const bool due = validates_ && (step + 1) % (steps_per_epoch_ * options_.eval_every) == 0;
      const bool pause = ++step == steps_ || due;
      if (pause) std::ranges::move(racom_.Drain(), std::back_inserter(waits));
      const Event ended = stream_.Record();
      meter_.Add(std::move(work), {began, ended}, std::move(waits));
      if (pause) Review(step);
      began = pause ? stream_.Record() : ended;
    }
    strategy.Finish();
    if (job_.resources.gpu) job_.resources.gpu->comm->Finish();
    if (progress_) progress_->Finish();
    return Summarize(step);
  }

 private:
  int64_t EpochOf(int64_t step) const { return CeilDiv(step, steps_per_epoch_); }

  // Every rank sees the same numbers, so all of them stop together.
  [[noreturn]] void Diverged(std::string_view what, int64_t step) const {
    throw Error(
        "{} step {}; lower --lr, or scale the features{}", what, step,
        best_step_ > 0 ? Format(" (the best model, from step {}, is kept)", best_step_) : "");
  }

  void OnLoss(int64_t step, float loss) {
    if (!std::isfinite(loss)) Diverged("the loss is not finite at", step);
    if (folder_ != nullptr) folder_->LogStep(step, EpochOf(step), loss);
    if (progress_) progress_->OnStep(step, loss);
  }

  InferenceOptions Inference(std::vector<int> fanouts) const {
    return {.fanouts = std::move(fanouts),
            .key = RandomKey::For(Purpose::kEvaluation, options_.seed),
            .memory = job_.resources.memory / 2};  // The queues stay full meanwhile.
  }

  // Keeps the current weights if they are the best so far, or if nothing can tell.
  void Review(int64_t step) {
    std::vector<float> weights = Download<float>(stream_, racom_.state().weights);
    if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) {
      Diverged("the weights are not finite after", step);
    }
    if (validates_) {
      const Score score =
          Evaluate(job_, model_, weights, validation_, Inference(options_.eval_fanout));
      if (!std::isfinite(score.loss)) Diverged("the validation loss is not finite after", step);
      if (folder_ != nullptr) folder_->LogEvaluation(step, EpochOf(step), score.metric, score.loss);
      if (progress_) progress_->OnEvaluation(score.metric);
      if (!stopping_.Observe(score)) return;
    }
    best_.weights = std::move(weights);
    best_step_ = step;
    if (folder_ != nullptr) folder_->WriteModel(best_);
  }

  double ExactScore(const LabelledItems& items) const {
    const Score score = Evaluate(job_, model_, best_.weights, items, Inference({}));
    if (!std::isfinite(score.loss)) Diverged("the output is not finite after", best_step_);
    return score.metric;
  }

  Summary Summarize(int64_t steps) {
    const Accelerator* gpu = job_.resources.gpu.get();
    const char* over_host = job_.comm.size() > 1 ? "mpi" : "";
    Summary summary{.metric = options_.metric,
                    .epochs = EpochOf(steps),
                    .best_step = best_step_,
                    .stopped_early = steps < steps_,
                    .threads = job_.resources.threads,
                    .device = gpu != nullptr ? "cuda" : "cpu",
                    .collectives = gpu != nullptr ? gpu->collectives : over_host,
                    .max_staleness = racom_.max_staleness(),
                    .sync_period = racom_.controller().period()};
    if (const std::optional<Score>& best = stopping_.best()) {
      summary.valid = options_.eval_fanout.empty() ? best->metric : ExactScore(validation_);
    }
    if (!options_.no_eval && info_.items(Split::kTest) > 0) {
      summary.test = ExactScore(job_.OwnItems(Split::kTest));
    }
    meter_.Report(job_.comm, summary);
    return summary;
  }

  const Job& job_;
  const GraphInfo& info_;
  const Model& model_;
  const TrainOptions& options_;
  RunFolder* folder_;
  int64_t steps_per_epoch_;
  int64_t steps_;
  bool validates_;
  LabelledItems validation_;
  TrainedModel best_;
  int64_t best_step_ = 0;
  Adam optimizer_;
  Stream& stream_;
  Racom racom_;
  EarlyStopping stopping_;
  StepMeter meter_;
  std::optional<Progress> progress_;
};

}  // namespace

ModelSpec ModelFor(const GraphInfo& graph, const TrainOptions& options) {
  if (graph.classes() == 0) {
    throw InputError("the dataset has no labels; partition it with labels.npy or a label column");
  }
  if (graph.items(Split::kTrain) == 0) {
    throw InputError("the dataset has no training nodes; mark some, or partition it with --split");
  }
  if (graph.feature_width() == 0) {
    throw InputError(
        "the dataset has no features; partition it with features.npy or numeric columns");
  }
  return {.name = options.model,
          .layers = std::ssize(options.fanout),
          .features = graph.feature_width(),
          .hidden = options.hidden,
          .classes = graph.classes()};
}

int64_t StepsPerEpoch(const GraphInfo& graph, const TrainOptions& options) {
  return CeilDiv(graph.items(Split::kTrain), options.batch_size);
}

Summary Train(const Job& job, const Model& model, Strategy& strategy, const TrainOptions& options,
              RunFolder* folder) {
  return TrainingLoop(job, model, options, folder).Run(strategy);
}

}  // namespace mqgnn
