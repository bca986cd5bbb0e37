#include "trainer/engine/train_options.h"

#include <algorithm>

#include "common/base/error.h"
#include "trainer/models/model_spec.h"

namespace mqgnn {
namespace {

constexpr int64_t kDefaultEpochs = 100;
constexpr int64_t kMostSteps = int64_t{1} << 50;

void DeclareModel(Options& options, TrainOptions& train) {
  options.Choice("--model", train.model, ModelNames(), "GraphSAGE with the mean, or GCN");
  options.Integer("--hidden", train.hidden, 1, 65536, "Width of the hidden layers");
  options.Number("--dropout", train.dropout, 0, 0.999, "Share of values dropped between layers");
  options.Integers("--fanout", train.fanout, -1,
                   "Neighbours drawn per node and layer, from the seeds outward; its length is the "
                   "number of layers, and -1 takes all");
  options.Choice("--precision", train.precision, {"fp32", "tf32", "bf16"},
                 "Of the factors in products: tf32 in all, on a GPU; bf16 in the hidden layers' "
                 "forward ones. Sums and weights stay fp32");
  options.Choice("--task", train.task, {"node"}, "What is predicted");
  options.Choice("--sampler", train.sampler, {"neighbor"}, "How a batch's nodes are drawn");
}

void DeclareSchedule(Options& options, TrainOptions& train) {
  options.Integer("--batch-size", train.batch_size, 1, INT32_MAX, "Seeds per step, over all ranks");
  options.AutoInteger(
      "--epochs", train.epochs, 1, INT32_MAX,
      Format("Passes over the training nodes; auto is {}, or as many as --steps needs",
             kDefaultEpochs));
  options.Integer("--steps", train.steps, 1, kMostSteps, "End the run after this many steps");
  options.Number("--lr", train.learning_rate, 0, 1e38, "Adam's learning rate");
  options.Number("--weight-decay", train.weight_decay, 0, 1e6, "L2 penalty, added to the gradient");
  options.Integer("--seed", train.seed, 0, kLargestInteger, "Decides weights, batches and dropout");
  options.Choice("--metric", train.metric, {"accuracy"}, "Picks the best model");
  options.Integer("--eval-every", train.eval_every, 1, INT32_MAX, "Epochs between validations");
  options.Integers("--eval-fanout", train.eval_fanout, -1,
                   "Validate on sampled neighbours; the final scores stay exact");
  options.Flag("--no-eval", train.no_eval, "Never evaluate, and keep the last model");
  options.Integer("--patience", train.patience, 0, INT32_MAX,
                  "Stop after this many validations without a new best; 0 never stops early");
}

void DeclareDistribution(Options& options, TrainOptions& train) {
  options.Choice("--strategy", train.strategy, {"data"}, "How a step is divided among the ranks");
  options.Choice("--sync", train.sync, {"racom", "lockstep"},
                 "Share gradients while later steps compute, or wait for them after each step");
  options.AutoInteger("--staleness", train.staleness, 0, 32,
                      "Reductions that RaCoM may leave pending; auto follows the network, and a "
                      "number makes a run repeatable");
  options.AutoInteger("--sync-period", train.sync_period, 1, INT32_MAX,
                      "Steps between RaCoM's full synchronisations; auto starts at 4, and stays "
                      "there if --staleness is a number");
  options.Integer("--lockstep-start", train.lockstep_start, 0, kMostSteps,
                  "First steps that RaCoM takes in lockstep, while the weights change fastest");
  options.AutoInteger(
      "--queue-depth", train.queue_depth, 0, 256,
      "Batches in each queue; auto follows the stages' times, and 0 runs them in turn");
  options.Size("--cache", train.cache, 0,
               "Memory per rank for the most used remote features; auto is up to a quarter of "
               "--memory, and 0 is none");
  options.Choice("--server-sums", train.server_sums, {"auto", "off"},
                 "Have servers aggregate their features, where that moves fewer bytes");
  options.Choice("--wire", train.wire, {"fp32", "bf16"},
                 "Precision of the features that servers send for a step");
}

void DeclareCheckpoints(Options& options, TrainOptions& train) {
  options
      .Flag("--resume", train.resume,
            "Go on from the run folder's newest checkpoint, if it has one")
      .saved = false;
  options.Text("--init-from", "RUN", train.init_from,
               "Start a new run from that one's best weights");
  options.Integer("--checkpoint-every", train.checkpoint_every, 0, kMostSteps,
                  "Steps between checkpoints; 0 goes only by time");
  options.Number("--checkpoint-seconds", train.checkpoint_seconds, 0, 1e9,
                 "Seconds between checkpoints; 0 goes only by steps");
}

void DeclareGpu(Options& options, TrainOptions& train) {
  train.job.DeclareGpuUse(options);
  options.Size("--device-cache", train.device_cache, 0,
               "GPU memory per rank for the most used features; auto is most of what is left, and "
               "0 is none");
  options.Choice(
      "--shard-cache", train.shard_cache, {"auto", "off"},
      "Spread one device cache over a host's GPUs, if they can read each other's memory");
  options.Choice(
      "--sample-on", train.sample_on, {"auto", "host", "device"},
      "Where a GPU job samples; auto is the GPU, if all parts are mapped and their edges fit");
  options.Choice(
      "--gpu-product", train.gpu_product, {"blas", "fused"},
      "The first layer on a GPU: our aggregation and then cuBLAS, or one kernel of ours");
}

}  // namespace

void TrainOptions::Declare(Options& options) {
  job.DeclareGraph(options);
  options.Text("-o,--output", "DIR", output, "The run folder to write").required = true;
  options.Flag("--overwrite", overwrite, "Replace a run that is already there").saved = false;
  DeclareCheckpoints(options, *this);
  DeclareModel(options, *this);
  DeclareSchedule(options, *this);
  DeclareDistribution(options, *this);
  job.DeclareResources(options);
  DeclareGpu(options, *this);
}

void TrainOptions::Validate() const {
  if (!eval_fanout.empty() && eval_fanout.size() != fanout.size()) {
    throw InputError("--eval-fanout has {}, but the model has {}, as --fanout says",
                     FormatCount(std::ssize(eval_fanout), "value"),
                     FormatCount(std::ssize(fanout), "layer"));
  }
  if (sync == "lockstep" && staleness.value_or(0) > 0) {
    throw InputError("--sync lockstep means a staleness of 0; drop it or --staleness");
  }
}

int64_t TrainOptions::TotalSteps(int64_t steps_per_epoch) const {
  if (steps > 0 && !epochs) return steps;
  const int64_t passes = std::min(epochs.value_or(kDefaultEpochs), kMostSteps / steps_per_epoch);
  return std::min(passes * steps_per_epoch, steps > 0 ? steps : kMostSteps);
}

RacomOptions TrainOptions::Synchronisation() const {
  const RacomOptions usual;
  const bool adapt = sync == "racom" && !staleness;
  return {.staleness = sync == "lockstep" ? 0 : staleness.value_or(usual.staleness),
          .period = sync_period.value_or(usual.period),
          .lockstep_start = lockstep_start,
          .adapt_staleness = adapt,
          .adapt_period = adapt && !sync_period};
}

std::map<std::string, std::string> TrainOptions::SharedSettings() const {
  const RacomOptions racom = Synchronisation();
  const auto unless = [](bool adapts, int64_t value) {
    return adapts ? "auto" : std::to_string(value);
  };
  const auto text = [](const auto& value) { return Format("{}", value); };
  return {{"model", model},
          {"hidden", text(hidden)},
          {"dropout", text(dropout)},
          {"fanout", Join(fanout, ",")},
          {"batch-size", text(batch_size)},
          {"epochs", text(epochs.value_or(0))},
          {"steps", text(steps)},
          {"lr", text(learning_rate)},
          {"weight-decay", text(weight_decay)},
          {"seed", text(seed)},
          {"eval-every", text(eval_every)},
          {"eval-fanout", eval_fanout.empty() ? "all" : Join(eval_fanout, ",")},
          {"no-eval", text(no_eval)},
          {"patience", text(patience)},
          {"staleness", unless(racom.adapt_staleness, racom.staleness)},
          {"sync-period", unless(racom.adapt_period, racom.period)},
          {"lockstep-start", text(lockstep_start)},
          {"precision", precision},
          {"wire", wire},
          {"checkpoint-every", text(checkpoint_every)}};
}

}  // namespace mqgnn
