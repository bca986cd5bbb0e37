#include "trainer/strategies/embedding/embed_run.h"

#include <cmath>

#include "common/base/host.h"
#include "common/base/log.h"
#include "trainer/pipeline/stage_times.h"
#include "trainer/report/monitor.h"
#include "trainer/report/run_report.h"
#include "trainer/run/progress.h"
#include "trainer/strategies/embedding/embed_start.h"
#include "trainer/strategies/embedding/learner.h"
#include "trainer/strategies/embedding/similarity.h"

namespace mqgnn {
namespace {

struct EmbedParts {
  const Job& job;
  const EmbedOptions& options;
  Embedding& embedding;
  const WalkBatches& batches;
  Stream& preparing;
  int64_t pass_memory;
  RunFolder* folder;
  SignalWatch& signals;
};

// Of a pass that ends with `step`, and was asked for, begun and trained at those times.
StepRecord RecordOf(const WalkPass& pass, int64_t step, const std::array<double, 3>& times) {
  const auto [asked, begun, trained] = times;
  StepRecord record{.step = step,
                    .totals = {.steps = std::ssize(pass.steps), .busy_seconds = trained - begun},
                    .queue_depth = 1,
                    .begin = asked,
                    .end = trained,
                    .spans = {{Phase::kSample, step, pass.began, pass.ready},
                              {Phase::kBatchWait, step, asked, begun},
                              {Phase::kCompute, step, begun, trained}}};
  for (const PhaseSpan& span : record.spans)
    record.totals.seconds[Index(span.phase)] = span.end - span.begin;
  return record;
}

class EmbedLoop {
 public:
  EmbedLoop(const EmbedParts& parts, EmbeddingState start)
      : parts_(parts),
        comm_(parts.job.comm),
        options_(parts.options),
        state_(std::move(start)),
        steps_per_epoch_(parts.batches.plan().steps_per_epoch()),
        steps_(std::min(std::min(options_.epochs, INT64_MAX / steps_per_epoch_) * steps_per_epoch_,
                        options_.steps > 0 ? options_.steps : INT64_MAX)),
        validates_(!options_.no_eval && CountHeldOut(parts.job, Split::kValid) > 0),
        stopping_(options_.patience, state_.stopping),
        learner_(parts.job, parts.embedding, options_, state_.tower, state_.step),
        summary_{.metric = RankMetric::Named(options_.metric)},
        monitor_(parts.folder != nullptr ? parts.folder->report() : nullptr, options_.trace) {}

  std::optional<EmbedSummary> Run() {
    std::vector<int64_t> sent(comm_.size());
    if (state_.awaits_review) {
      Review();
      SaveCheckpoint();
    }
    if (state_.step < steps_ && !stopping_.exhausted()) {
      Passes passes({parts_.job,
                     parts_.batches,
                     parts_.embedding.server(),
                     parts_.preparing,
                     {state_.step, steps_},
                     options_,
                     parts_.pass_memory});
      if (!TrainAll(passes)) return std::nullopt;
      sent = passes.sent_keys();
    } else if (state_.best_step == 0) {
      Review();  // Resumed past its end.
    }
    monitor_.Finish(comm_);
    Summarize(sent);
    return summary_;
  }

 private:
  // The first step after `step` at which the table is certain to be read.
  int64_t NextPause(int64_t step) const {
    const auto next = [step](int64_t period) { return (step / period + 1) * period; };
    return std::min({steps_, validates_ ? next(steps_per_epoch_ * options_.eval_every) : steps_,
                     options_.checkpoint_every > 0 ? next(options_.checkpoint_every) : steps_});
  }

  // False if the job is to stop.
  bool TrainAll(Passes& passes) {
    if (parts_.folder != nullptr) progress_.emplace(state_.step, steps_, steps_per_epoch_);
    parts_.signals.DeferTermination();
    passes.Prepare(NextPause(state_.step));
    for (WalkPass pass; state_.step < steps_ && !stopping_.exhausted();) {
      const double asked = SteadySeconds();
      WalkPass done = std::exchange(pass, passes.Begin());
      const double begun = SteadySeconds();
      summary_.waiting_seconds += begun - asked;
      const int64_t end = state_.step + std::ssize(pass.steps);
      const bool pause = end == NextPause(state_.step);
      if (end < steps_) passes.Prepare(NextPause(end), std::move(done));
      const Wishes wishes = Record(pass, learner_.Train(pass));
      if (pause || wishes.checkpoint || wishes.stop) passes.Wait();
      const double trained = SteadySeconds();
      summary_.seconds += trained - asked;
      monitor_.Add(RecordOf(pass, end, {asked, begun, trained}));
      if (pause || wishes.checkpoint) monitor_.Share(comm_);

      if (end == steps_ || (validates_ && end % (steps_per_epoch_ * options_.eval_every) == 0)) {
        state_.awaits_review = validates_;
        if (validates_) SaveCheckpoint();  // A validation can outlast the time that SIGTERM leaves.
        Review();
      }
      if (wishes.checkpoint || wishes.stop || end == steps_ || stopping_.exhausted() ||
          (options_.checkpoint_every > 0 && end % options_.checkpoint_every == 0)) {
        SaveCheckpoint();
      }
      if (!wishes.stop) continue;
      LogWarning("stopped by SIGTERM after step {}; go on with --resume", end);
      monitor_.Finish(comm_);
      if (parts_.folder != nullptr) parts_.folder->report()->End();
      Barrier(comm_);  // The first rank to end takes the others with it.
      return false;
    }
    parts_.signals.AllowTermination();
    if (progress_) progress_->Finish();
    return true;
  }

  struct Wishes {
    bool checkpoint;
    bool stop;
  };

  // Logs a pass's steps, and returns what any rank asks for.
  Wishes Record(const WalkPass& pass, const std::vector<PairSums>& own) {
    const double limit = options_.checkpoint_seconds;
    const bool late = parts_.folder != nullptr && limit > 0 && since_checkpoint_.seconds() > limit;
    std::vector<double> figures;
    for (const auto [loss, pairs] : own) figures.insert(figures.end(), {loss, pairs});
    figures.push_back(parts_.signals.TakeUserSignal() || late ? 1 : 0);
    figures.push_back(parts_.signals.termination_pending() ? 1 : 0);
    figures = SumOverRanks(comm_, figures);
    for (size_t i = 0; i < own.size(); ++i) {
      const auto loss = static_cast<float>(figures[2 * i] / std::max(1.0, figures[2 * i + 1]));
      if (!std::isfinite(loss))
        throw Error("the loss is not finite at step {}; lower --lr", state_.step + 1);
      summary_.pairs += figures[2 * i + 1];
      ++state_.step;
      if (parts_.folder != nullptr) parts_.folder->LogStep(state_.step, Epoch(), loss);
      if (progress_) progress_->OnStep(state_.step, loss);
    }
    summary_.timed_steps += std::ssize(own);
    ++summary_.passes;
    summary_.pass_keys += pass.keys;
    summary_.largest_pass = std::max(summary_.largest_pass, pass.keys);
    return {figures[2 * own.size()] > 0, figures.back() > 0};
  }

  int64_t Epoch() const { return CeilDiv(state_.step, steps_per_epoch_); }

  int64_t SampleFor(Split split) {
    std::optional<int64_t>& sample = samples_[Index(split)];
    if (!sample)
      sample = options_.eval_users ? *options_.eval_users : AffordableSample(parts_.job, split);
    return *sample;
  }

  std::optional<RankScores> Evaluate(Split split, std::span<const float> tower) {
    const NodeVectors vectors{parts_.embedding.spec().dim, [&](std::span<const Ordinal> nodes) {
                                return parts_.embedding.Vectors(nodes, tower, options_.eval_fanout);
                              }};
    const Ranker ranker(parts_.job, parts_.embedding.by_ordinal(), vectors);

    const RankScores scores = ranker.Score(split, summary_.metric.k, SampleFor(split));
    if (scores.sources > 0) return scores;
    LogWarning("no node of the sample has a {} link, so there is no score; raise --eval-users",
               kSplitNames[Index(split)]);
    return std::nullopt;
  }

  // Keeps the current model if it is the best so far, or if nothing can tell.
  void Review() {
    state_.awaits_review = false;
    if (const auto scores = validates_ ? Evaluate(Split::kValid, learner_.Tower()) : std::nullopt) {
      const double score = summary_.metric.Of(*scores);
      if (parts_.folder != nullptr) parts_.folder->LogEvaluation(state_.step, Epoch(), score);
      if (progress_) progress_->OnEvaluation(score);
      if (!stopping_.Observe({score})) return;
    }
    state_.best_step = state_.step;
    parts_.folder != nullptr ? parts_.folder->WriteModel([&](const Path& file) { Save(&file); })
                             : Save(nullptr);
  }

  void Save(const Path* file) {
    state_.tower = learner_.Tower();
    state_.stopping = stopping_.state();
    if (parts_.folder != nullptr) state_.metrics_bytes = parts_.folder->SyncMetrics();
    parts_.embedding.Save(state_, file);
  }

  // A model of the same step serves as the checkpoint too.
  void SaveCheckpoint() {
    RunFolder* folder = parts_.folder;
    if (state_.best_step == state_.step) {
      if (folder != nullptr) folder->KeepModelAsCheckpoint(state_.step);
    } else if (folder != nullptr) {
      folder->checkpoints().Save(state_.step, [&](const Path& file) { Save(&file); });
    } else {
      Save(nullptr);
    }
    since_checkpoint_.Restart();
  }

  void Test() {
    if (options_.no_eval || CountHeldOut(parts_.job, Split::kTest) == 0) return;
    std::vector<float> tower = learner_.Tower();
    if (state_.best_step != state_.step) {
      std::optional<EmbeddingFile> file;
      if (parts_.folder != nullptr) file.emplace(ModelFileOf(parts_.folder->location()));
      const EmbeddingState best = ShareState(comm_, file);
      parts_.embedding.Load(best, file ? &*file : nullptr);
      tower = best.tower;
    }
    summary_.test = Evaluate(Split::kTest, tower);
  }

  Outcome Judge() {
    const RankMetric& metric = summary_.metric;
    const NodeVectors none;
    const auto beside_popularity = [&](Split split, double score) {
      const RankScores popular = Ranker(parts_.job, parts_.embedding.by_ordinal(), none)
                                     .ScorePopularity(split, metric.k, SampleFor(split));
      return Outcome::Scores{score, metric.Of(popular), popular.sources};
    };
    Outcome outcome{.metric = metric.name(), .baseline = "popularity"};
    if (const auto& [best, since_best] = stopping_.state(); best && validates_) {
      outcome.valid = beside_popularity(Split::kValid, best->metric);
      if (state_.best_step <= steps_per_epoch_ * options_.eval_every)
        outcome.futile_validations = since_best;
    }
    if (summary_.test) outcome.test = beside_popularity(Split::kTest, metric.Of(*summary_.test));
    return outcome;
  }

  void Summarize(const std::vector<int64_t>& sent) {
    Embedding& embedding = parts_.embedding;
    const EmbeddingTable& table = embedding.server().shard();
    if (summary_.timed_steps == state_.step && summary_.pairs == 0)
      throw InputError(
          "no walk got past its start, so nothing was learned; check the edges and --metapath");
    const std::vector<int64_t> totals =
        SumOverRanks(comm_, std::vector{table.disk_rows(), embedding.graph().remote_bytes()});
    summary_.disk_rows = totals[0];
    summary_.remote_bytes = totals[1];
    Test();
    summary_.outcome = Judge();
    summary_.steps = state_.step;
    summary_.epochs = Epoch();
    summary_.best_step = state_.best_step;
    summary_.stopped_early = state_.step < steps_;
    summary_.ranks = comm_.size();
    summary_.threads = parts_.job.resources.threads;
    summary_.device = parts_.job.resources.gpu ? "cuda" : "cpu";
    summary_.sampled_on_device = embedding.walked().on_device();
    summary_.table = state_.table;
    summary_.pass_limit =
        std::ranges::max(GatherValues(comm_, table.resident() ? 0 : table.pass_keys()));
    summary_.links = embedding.server().Loads(sent);
    summary_.peak_rss_mib = std::ranges::max(GatherValues(comm_, PeakResidentMemory())) >> 20;
  }

  EmbedParts parts_;
  Communicator& comm_;
  const EmbedOptions& options_;
  EmbeddingState state_;
  int64_t steps_per_epoch_;
  int64_t steps_;
  bool validates_;
  EarlyStopping stopping_;
  Learner learner_;
  EmbedSummary summary_;
  Monitor monitor_;
  std::optional<Progress> progress_;
  Stopwatch since_checkpoint_;
  std::array<std::optional<int64_t>, 3> samples_;  // Of sources, by split.
};

void LogPlan(const Job& job, const EmbedOptions& options, Embedding& embedding,
             const WalkPlan& plan) {
  const EmbeddingTable& table = embedding.server().shard();
  const TableLayout& layout = table.layout();
  const int64_t values = std::ssize(embedding.slots().values());
  LogInfo("embedding {}{} with --method {} and --model {}, in {} an epoch, on {} of {}{}",
          FormatCount(job.graph.info().nodes(), "node"),
          values > 0 ? " and " + FormatCount(values, "slot value") : "", options.method,
          options.model, FormatCount(plan.walks_per_epoch(), "walk"),
          FormatCount(job.comm.size(), "rank"), FormatCount(job.resources.threads, "thread"),
          job.resources.gpu ? ", on " + job.resources.gpu->info.name : "");
  LogInfo("the table takes {}{}", FormatBytes(layout.keys * layout.stride() * 4),
          table.resident()
              ? ""
              : ", so a rank trains on " + FormatCount(table.pass_keys(), "row") + " at a time");
  if (job.graph.info().directed && options.method != "struc2vec")
    LogInfo(
        "on directed edges, a walk is drawn from its end: each step takes an edge into the node");
}

}  // namespace

std::optional<EmbedSummary> Embed(Job& job, const EmbedOptions& options,
                                  const std::function<RunFolder*()>& claim, SignalWatch& signals) {
  if (!options.no_eval && CountHeldOut(job, Split::kValid) + CountHeldOut(job, Split::kTest) > 0)
    options.Spec(job.graph.info()).RequireRanks(", or pass --no-eval");
  std::optional<DistGraph> similar;
  if (options.method == "struc2vec")
    similar = StructuralSimilarity(job.graph, job.resources.memory / 2);
  Accelerator* gpu = job.resources.gpu.get();
  const std::unique_ptr<Stream> second = gpu != nullptr ? gpu->device->NewStream(false) : nullptr;
  Stream& preparing = second ? *second : HostStream();
  const SparseRule rule = options.optimizer == "adagrad" ? SparseRule::kAdagrad
                          : options.optimizer == "adam"  ? SparseRule::kAdam
                                                         : SparseRule::kSharedAdam;
  Embedding embedding(job, similar ? *similar : job.graph, options.table,
                      {options.Spec(job.graph.info()),
                       rule,
                       RandomKey::For(Purpose::kWeights, options.seed).With(0),
                       {job.gradients().stream(), preparing},
                       options.output,
                       options.sample_on,
                       options.slot_device_memory});
  // A quarter for the steps of each of two passes, and the rest for those that are computed.
  const int64_t memory = gpu != nullptr ? gpu->memory : job.resources.memory;
  const WalkBatches batches(job, embedding, options, memory / 2 / (1 + StepsAhead(preparing)));
  LogPlan(job, options, embedding, batches.plan());
  EmbeddingState start =
      StartEmbedding(job, embedding, options, options.resume ? claim() : nullptr);
  std::optional<EmbedSummary> summary =
      EmbedLoop({job, options, embedding, batches, preparing, memory / 4, claim(), signals},
                std::move(start))
          .Run();
  if (summary && gpu != nullptr) gpu->comm->Finish();
  return summary;
}

}  // namespace mqgnn
