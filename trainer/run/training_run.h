#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "common/base/progress.h"
#include "trainer/job/job.h"
#include "trainer/parallel/racom/racom.h"
#include "trainer/run/outcome.h"
#include "trainer/run/run_folder.h"
#include "trainer/run/run_options.h"
#include "trainer/run/run_state.h"
#include "trainer/run/signal_watch.h"

namespace mqgnn {

// What `train`, `embed` and Python's Trainer ask between their steps: whether a validation, a
// checkpoint or the end is due. It keeps the folder, early stopping, the progress bar and the
// summary. Every rank makes the same calls, and gets the same answers:
//
//   for (run.Begin(); run.goes_on();) {
//     take a step, which tells all ranks what each does Ask, and pass its loss to LogLoss
//     const Due due = run.Advance(1, asked);
//     if (!due.pause) continue;
//     if (due.review && run.Review(the score)) run.WriteModel(...);
//     if (run.checkpoint_due()) run.WriteCheckpoint(...);
//     if (due.stop) run.Stop();
//   }
//   run.End();
//   run.Summarize(...);
class TrainingRun {
 public:
  using Json = nlohmann::ordered_json;
  using Write = std::function<void(const Path* file)>;  // Only the first rank has a file.

  struct Setup {
    const Job& job;
    RunOptions options;
    int64_t steps;  // From the run's start to its end.
    int64_t steps_per_epoch;
    Metric metric;
    bool validates;
    RunFolder* folder;     // Null but on rank 0.
    SignalWatch* signals;  // Null if the caller takes them.
  };
  struct Due {
    bool pause;  // All ranks must have the same weights now. Each of the next implies it.
    bool review;
    bool stop;
  };

  TrainingRun(Setup setup, RunState start);

  const RunState& state() const { return state_; }
  const Metric& metric() const { return setup_.metric; }
  bool goes_on() const { return state_.step < setup_.steps && !exhausted(); }
  bool checkpoint_due() const { return checkpoint_wanted_ || exhausted(); }
  // The first step after `step` that is certain to have a pause.
  int64_t NextPause(int64_t step) const;

  // Between these two, SIGTERM waits for a checkpoint.
  void Begin();
  void End();

  // What this rank asks of all, by a signal or by the clock.
  Racom::Requests Ask();
  // A checkpoint that was `asked` for waits until the ranks are `drained` anyway, so it changes no
  // result.
  Due Advance(int64_t steps, Racom::Requests asked, bool drained = true);
  void LogLoss(int64_t step, float loss);

  // Takes a validation's score. Returns whether the model is to be kept: if it is the best so far,
  // or if nothing can tell.
  bool Review(std::optional<Score> score);
  void WriteModel(const Write& write) const;

  // For a file that is about to be written.
  const RunState& SyncState();
  // Without `write`, the model of this step serves as the checkpoint.
  void WriteCheckpoint(const Write& write);

  // Throws. `what` is not finite after, or at, that step.
  [[noreturn]] void Diverged(std::string_view what, int64_t step) const;
  // A collective, after the checkpoint that SIGTERM asked for. It ends the process, unless the
  // caller takes the signals.
  void Stop() const;

  // Writes and logs the summary, of which `figures` are those that only the caller has.
  Json Summarize(Outcome outcome, const Json& figures, std::string_view hint = "") const;

 private:
  bool exhausted() const {
    return setup_.options.patience > 0 && state_.stopping.since_best >= setup_.options.patience;
  }
  int64_t EpochOf(int64_t step) const { return CeilDiv(step, setup_.steps_per_epoch); }
  int64_t review_period() const {
    return setup_.steps_per_epoch * setup_.options.eval_every.value_or(1);
  }
  int64_t NextReview(int64_t step) const;
  std::string Figures(int64_t last) const;

  Setup setup_;
  RunState state_;
  int64_t first_step_;
  bool checkpoint_wanted_ = false;
  Stopwatch since_checkpoint_;
  std::optional<Progress> progress_;  // On the first rank, while steps are taken.
  Stopwatch since_begin_;
  double start_seconds_;  // This and the next two are of this job.
  double loop_seconds_ = 0;
  double validation_seconds_ = 0;
  std::optional<Stopwatch> since_review_due_;
  int64_t logged_step_ = 0;
  int64_t shown_step_ = 0;
  float loss_ = 0;
  std::optional<double> valid_;
};

}  // namespace mqgnn
