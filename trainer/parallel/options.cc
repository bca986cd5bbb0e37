#include "trainer/parallel/options.h"

namespace mqgnn {

void StrategyOptions::Declare(Options& options) {
  options.Group("Ranks", Options::Scope::kJob);
  options.Choice("--strategy", kind,
                 {{"data", Kind::kData}, {"split", Kind::kSplit}, {"full", Kind::kFull}},
                 "How a step is divided among the ranks: by its examples; by the nodes of one "
                 "shared batch; or by the nodes of the whole graph, without sampling");
  options
      .AutoInteger("--pieces", pieces, 1, 1024,
                   "For --strategy full: in how many pieces a rank computes each layer, while rows "
                   "travel; 1 overlaps nothing, and auto is up to 16")
      .For(Options::Scope::kRank)
      .ForBenchmarks();
  options
      .Choice("--mapping", measures, {{"measured", true}, {"fixed", false}},
              "For --strategy full: measured groups the parts by the time that the model takes on "
              "each; fixed gives each rank equally many, and repeats bit for bit")
      .ForBenchmarks();
}

void SyncOptions::Declare(Options& options) {
  options.Group("Ranks", Options::Scope::kJob);
  options.Choice("--sync", lockstep, {{"racom", false}, {"lockstep", true}},
                 "Share gradients while later steps compute, or wait for them after each step; "
                 "lockstep by default with --strategy full");
  options.AutoInteger(
      "--staleness", staleness, 0, 32,
      "Reductions that RaCoM may leave pending; auto follows the network, from 0, and a "
      "number makes a run repeatable");
  options.AutoInteger("--sync-period", period, 1, INT32_MAX,
                      "Steps between RaCoM's full synchronisations; auto starts at 4, and stays "
                      "there if --staleness is a number");
  options
      .Integer("--lockstep-start", lockstep_start, 0, kLargestInteger,
               "First steps that RaCoM takes in lockstep, while the weights change fastest")
      .ForBenchmarks();
}

RacomOptions SyncOptions::racom() const {
  const bool adapt = !lockstep && !staleness;
  return {.staleness = staleness.value_or(0),
          .period = period.value_or(RacomOptions().period),
          .lockstep_start = lockstep_start,
          .adapt_staleness = adapt,
          .adapt_period = adapt && !period};
}

void DeclareUpdates(Options& options, OptimizerOptions& update) {
  using enum UpdateRule;
  using enum Schedule;
  options.Group("Updates", Options::Scope::kJob);
  options
      .Number(
          "--lr", update.learning_rate, 0, 1e38,
          "The learning rate; by default 0.001 for related tables or --binary, 0.002 for events or "
          "--task graph, and 0.02 for links by --model none")
      .Usual();
  options.Number("--weight-decay", update.weight_decay, 0, 1e6,
                 "L2 penalty, added to the gradient; adamw takes it off the weights");
  options.Number("--embedding-decay", update.embedding_decay, 0, 1e6,
                 "The weight decay of the learned embeddings of nodes without features; by default "
                 "a tenth of --weight-decay, except for links");
  options
      .Choice("--optimizer", update.rule, {{"adam", kAdam}, {"adamw", kAdamW}, {"sgd", kSgd}},
              "The optimiser, as in PyTorch")
      .Fixed("has a state of its own");
  options.Number("--momentum", update.momentum, 0, 0.9999, "The momentum of sgd");
  options.Number("--clip", update.clip, 0, 1e30,
                 "The largest norm of a step's gradient; 0 is no limit");
  options.Choice("--schedule", update.schedule,
                 {{"constant", kConstant}, {"linear", kLinear}, {"cosine", kCosine}},
                 "How the learning rate falls to 0 at the last step");
  options.Integer("--warmup", update.warmup, 0, int64_t{1} << 50,
                  "First steps, over which the learning rate rises from 0");
}

}  // namespace mqgnn
