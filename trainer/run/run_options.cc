#include "trainer/run/run_options.h"

#include "common/base/format.h"
#include "trainer/run/step_meter.h"

namespace mqgnn {
namespace {

constexpr int64_t kMostSteps = int64_t{1} << 50;

}  // namespace

void RunOptions::Declare(Options& options, const std::string& usual) {
  using enum Options::Scope;
  options.Group("Length and validation", kJob);
  options
      .AutoInteger(
          "--epochs", epochs, 1, INT32_MAX,
          Format("Passes over the training examples; auto is {}, or as many as --steps needs",
                 usual))
      .Usual();
  options.Integer("--steps", steps, 0, kMostSteps,
                  "End the run after this many steps; 0 for no limit");
  options.AutoInteger(
      "--eval-every", eval_every, 1, INT32_MAX,
      "Epochs between validations; auto is 1, unless they would take over a tenth of `train`");
  options.Integers("--eval-fanout", eval_fanout, -1,
                   "Validate on sampled neighbours; the final scores of `train` stay exact");
  options.AutoInteger("--eval-users", eval_users, 1, kLargestInteger,
                      "For recall@K and ndcg@K: score a sample of this many sources; auto takes "
                      "all, but on a large graph");
  options.Flag("--no-eval", no_eval, "Never evaluate, and keep the last model");
  options.Integer("--patience", patience, 0, kLargestInteger,
                  "Stop after this many validations without a clear gain; 0 never stops early");

  options.Group("Run folder");
  options.Text("-o,--output", "DIR", output, "The run folder to write").Usual().required = true;
  options.Flag("--overwrite", overwrite, "Replace a run that is already there").Usual().saved =
      false;
  options.Flag("--resume", resume, "Go on from the run folder's newest checkpoint, if it has one")
      .Usual()
      .saved = false;
  options.Text("--init-from", "RUN", init_from, "Start a new run from that one's best model")
      .For(kKept);
  options
      .Integer("--checkpoint-every", checkpoint_every, 0, kMostSteps,
               "Steps between checkpoints; 0 goes only by time")
      .For(kJob);
  options
      .Number("--checkpoint-seconds", checkpoint_seconds, 0, 1e9,
              "Seconds between checkpoints; 0 goes only by steps")
      .For(kKept);
  options.Flag("--trace", trace,
               Format("Write trace.json for Perfetto: all ranks' stages in the first {}",
                      FormatCount(StepMeter::kTracedSteps, "step")));
}

int64_t RunOptions::TotalSteps(int64_t steps_per_epoch) const {
  if (steps > 0 && !epochs) return steps;
  const int64_t passes = std::min(epochs.value_or(usual_epochs), kMostSteps / steps_per_epoch);
  return std::min(passes * steps_per_epoch, steps > 0 ? steps : kMostSteps);
}

}  // namespace mqgnn
