#include "trainer/engine/training.h"

#include <cmath>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "trainer/engine/step_meter.h"
#include "trainer/inference/layerwise.h"
#include "trainer/inference/transfer.h"
#include "trainer/report/run_report.h"
#include "trainer/run/progress.h"

namespace mqgnn {
namespace {

// Without its weights. Only the rank that writes it needs the ids.
TrainedModel Describe(const Training& training) {
  const GraphInfo& info = training.job.graph.info();
  const Task& task = training.task;
  TrainedModel model{.spec = task.spec(),
                     .label_names = task.label_names(),
                     .feature_names = FeatureNamesOf(info),
                     .directed = info.directed,
                     .transforms = info.transforms,
                     .calibration = task.calibration()};
  const auto name = [&](int type) {
    return info.node_types.size() > 1 ? info.node_types[type] : "";
  };
  model.target_types = {name(task.target_type())};
  if (model.spec.scores_links()) {
    const LinkType links(info);
    model.target_types = {name(links.source_type), name(links.target_type)};
  }
  if (training.folder != nullptr) model.ids = EmbeddedIds(training.job.graph, model.spec);
  return model;
}

RacomOptions SynchronisationOf(const TrainOptions& options, const Job& job) {
  RacomOptions racom = options.Synchronisation();
  racom.crowded = job.resources.crowded;
  return racom;
}

OptimizerOptions OptimizationOf(const Training& training, int64_t steps) {
  OptimizerOptions options = training.options.Optimization(steps);
  for (const Parameter& parameter : training.model.blueprint().parameters) {
    if (training.learned == nullptr && parameter.name.ends_with(".embeddings"))
      options.embeddings.push_back(parameter.values);
  }
  return options;
}

class TrainingLoop {
 public:
  TrainingLoop(const Training& training, Strategy& strategy)
      : strategy_(strategy),
        job_(training.job),
        task_(training.task),
        model_(training.model),
        options_(training.options),
        start_(training.start),
        folder_(training.folder),
        signals_(training.signals),
        learned_(training.learned),
        steps_per_epoch_(task_.training().items().steps_per_epoch()),
        steps_(options_.TotalSteps(steps_per_epoch_)),
        metric_(Metric::Named(start_.settings.at("metric"))),
        validation_(options_.no_eval ? Seeds() : task_.HeldOut(Split::kValid, metric_)),
        validates_(validation_.global_count > 0),
        best_(Describe(training)),
        best_step_(start_.best_step),
        optimizer_(OptimizationOf(training, steps_)),
        stream_(job_.gradients().stream()),
        racom_(job_.gradients(), optimizer_, start_.weights, SynchronisationOf(options_, job_),
               std::bind_front(&TrainingLoop::OnLoss, this)),
        stopping_(options_.patience, start_.stopping),
        meter_(model_.spec().layers, stream_,
               Monitor(folder_ != nullptr ? folder_->report() : nullptr, options_.trace)) {
    best_.weights = start_.best_weights;
    if (start_.step > 0) racom_.Restore(start_.step, start_.moments, start_.sync);
    if (folder_ != nullptr) {
      progress_.emplace(start_.step, steps_, steps_per_epoch_);
      // The earlier job may have saved another model after its last checkpoint.
      if (best_step_ > 0) folder_->WriteModel(best_);
    }
    if (!validates_ && !options_.no_eval) {
      LogWarning("the dataset has no validation {}s, so the last model is kept", options_.task);
    }
  }

  std::optional<Summary> Run() {
    int64_t step = start_.step;
    signals_.DeferTermination();
    began_ = stream_.Record();
    while (step < steps_ && !stopping_.exhausted()) {
      if (!Step(++step)) return std::nullopt;
    }
    signals_.AllowTermination();
    if (best_step_ == 0) Review(step);  // Resumed at its end, or past it.
    strategy_.Finish();
    if (progress_) progress_->Finish();
    Summary summary = Summarize(step);
    if (job_.resources.gpu) job_.resources.gpu->comm->Finish();
    meter_.Report(job_.comm, summary);
    return summary;
  }

 private:
  // False if the job is to stop.
  bool Step(int64_t step) {
    const std::span<const float> weights = racom_.ScratchWeights();
    StepWork work = TimeOnCore(stream_, [&] {
      return strategy_.Step(weights, {racom_.GradientBuffer(), racom_.LossBuffer(), learned_});
    });
    Racom::Waits waits = racom_.Submit(work.own_share, OwnRequests());
    const Racom::Requests asked = racom_.TakeRequests();
    checkpoint_wanted_ |= asked.checkpoint;
    const bool review =
        step == steps_ || (validates_ && step % (steps_per_epoch_ * options_.eval_every) == 0);
    const bool counted = options_.checkpoint_every > 0 && step % options_.checkpoint_every == 0;
    // A checkpoint that was asked for waits for a drain that is due anyway, so it changes no
    // result.
    const bool pause =
        review || counted || asked.stop || (checkpoint_wanted_ && racom_.pending() == 0);
    if (pause) std::ranges::move(racom_.Drain(), std::back_inserter(waits));
    const Event ended = stream_.Record();
    meter_.Add({step,
                std::move(work),
                {std::exchange(began_, ended), ended},
                std::move(waits),
                racom_.pending()});
    if (!pause) return true;

    meter_.Share(job_.comm);
    if (review) Review(step);
    if (counted || asked.stop || checkpoint_wanted_ || step == steps_ || stopping_.exhausted())
      Save(step);
    began_ = stream_.Record();
    if (!asked.stop) return true;
    LogWarning("stopped by SIGTERM after step {}; go on with --resume", step);
    meter_.Finish(job_.comm);
    if (folder_ != nullptr) folder_->report()->End();
    Barrier(job_.comm);  // The first rank to end takes the others with it.
    return false;
  }

  Racom::Requests OwnRequests() {
    const double limit = options_.checkpoint_seconds;
    const bool late = folder_ != nullptr && limit > 0 && since_checkpoint_.seconds() > limit;
    if (late) since_checkpoint_.Restart();
    return {.checkpoint = signals_.TakeUserSignal() || late,
            .stop = signals_.termination_pending()};
  }

  std::vector<float> FiniteWeights(int64_t step) const {
    std::vector<float> weights = Download<float>(stream_, racom_.state().weights);
    if (learned_ != nullptr) weights = learned_->WholeWeights(weights);
    if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) {
      Diverged("the weights are not finite after", step);
    }
    return weights;
  }

  void Save(int64_t step) {
    checkpoint_wanted_ = false;
    std::vector<float> weights = FiniteWeights(step);
    std::vector<float> moments = Download<float>(stream_, racom_.state().moments);
    if (learned_ != nullptr) moments = learned_->WholeMoments(moments);
    if (folder_ == nullptr) return;
    folder_->WriteCheckpoint({.spec = start_.spec,
                              .dataset = start_.dataset,
                              .settings = start_.settings,
                              .calibration = start_.calibration,
                              .step = step,
                              .weights = std::move(weights),
                              .moments = std::move(moments),
                              .best_weights = best_.weights,
                              .best_step = best_step_,
                              .stopping = stopping_.state(),
                              .sync = racom_.controller().state()});
    since_checkpoint_.Restart();
  }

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

  // A collective.
  Score Evaluate(std::span<const float> weights, const Seeds& seeds,
                 std::vector<int> fanouts) const {
    const InferenceOptions inference{
        .fanouts = std::move(fanouts),
        .key = RandomKey::For(Purpose::kEvaluation, options_.by_weight ? 0 : options_.seed),
        .memory = job_.resources.memory / 2};  // The queues stay full meanwhile.
    Scorer scorer(metric_, model_.spec(), seeds, model_.calibration().label_scale,
                  job_.resources.memory / 4);
    const LogitSink score = [&](Range examples, MatrixView<const float> outputs) {
      for (int64_t i = 0; i < outputs.rows; ++i)
        scorer.Add(examples.begin + i, std::span(outputs.row(i), outputs.columns));
    };
    const std::optional<std::vector<float>> rows = strategy_.LastRows(weights, seeds.nodes);
    return scorer.Run(job_.comm, [&] {
      if (rows) {
        OutputsFromRows(model_, weights, seeds, *rows, inference.memory, score);
      } else {
        InferOutputs(job_.graph, model_, weights, seeds, inference, score);
      }
    });
  }

  // Keeps the current weights if they are the best so far, or if nothing can tell.
  void Review(int64_t step) {
    std::vector<float> weights = FiniteWeights(step);
    if (validates_) {
      const Score score = Evaluate(weights, validation_, options_.eval_fanout);
      if (!std::isfinite(score.loss)) Diverged("the validation loss is not finite after", step);
      if (folder_ != nullptr)
        folder_->LogEvaluation(step, EpochOf(step), metric_.ValueOf(score), score.loss);
      if (progress_) progress_->OnEvaluation(metric_.ValueOf(score));
      if (!stopping_.Observe(score)) return;
    }
    best_.weights = std::move(weights);
    best_step_ = step;
    if (folder_ != nullptr) folder_->WriteModel(best_);
  }

  double ExactScore(const Seeds& seeds) const {
    const Score score = Evaluate(best_.weights, seeds, {});
    if (!std::isfinite(score.loss)) Diverged("the output is not finite after", best_step_);
    return metric_.ValueOf(score);
  }

  Outcome Judge() const {
    Outcome outcome{.metric = metric_.name, .baseline = task_.baseline_name()};
    const auto scores = [&](const Seeds& seeds, double score) {
      return Outcome::Scores{IfDefined(score), IfDefined(task_.BaselineScore(seeds, metric_)),
                             seeds.global_count};
    };
    if (const auto& [best, since_best] = stopping_.state(); best && validates_) {
      const bool known = options_.eval_fanout.empty() && best_step_ > start_.step;
      outcome.valid = scores(validation_, known ? metric_.ValueOf(*best) : ExactScore(validation_));
      if (best_step_ <= steps_per_epoch_ * options_.eval_every)
        outcome.futile_validations = since_best;
    }
    const Seeds test = options_.no_eval ? Seeds() : task_.HeldOut(Split::kTest, metric_);
    if (test.global_count > 0) outcome.test = scores(test, ExactScore(test));
    return outcome;
  }

  Summary Summarize(int64_t steps) {
    const Accelerator* gpu = job_.resources.gpu.get();
    const char* over_host = job_.comm.size() > 1 ? "mpi" : "";
    Summary summary{.outcome = Judge(),
                    .steps = steps,
                    .epochs = EpochOf(steps),
                    .best_step = best_step_,
                    .stopped_early = steps < steps_,
                    .strategy = options_.strategy,
                    .threads = job_.resources.threads,
                    .device = gpu != nullptr ? "cuda" : "cpu",
                    .collectives = gpu != nullptr ? gpu->collectives : over_host,
                    .max_staleness = racom_.max_staleness(),
                    .sync_period = racom_.controller().period()};
    return summary;
  }

  Strategy& strategy_;
  const Job& job_;
  const Task& task_;
  const Model& model_;
  const TrainOptions& options_;
  const Checkpoint& start_;
  RunFolder* folder_;
  SignalWatch& signals_;
  LearnedRows* learned_;
  int64_t steps_per_epoch_;
  int64_t steps_;
  Metric metric_;
  Seeds validation_;
  bool validates_;
  TrainedModel best_;
  int64_t best_step_;
  GradientDescent optimizer_;
  Stream& stream_;
  Racom racom_;
  EarlyStopping stopping_;
  StepMeter meter_;
  std::optional<Progress> progress_;
  Event began_;  // Of the next step.
  Stopwatch since_checkpoint_;
  bool checkpoint_wanted_ = false;
};

}  // namespace

std::optional<Summary> Train(const Training& training, Strategy& strategy) {
  return TrainingLoop(training, strategy).Run();
}

}  // namespace mqgnn
