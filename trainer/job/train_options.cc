#include "trainer/job/train_options.h"

#include <algorithm>

#include "common/base/kinds.h"
#include "common/base/text.h"
#include "common/sampling/sampler.h"
#include "trainer/run/metrics.h"

namespace mqgnn {
namespace {

constexpr int64_t kDefaultEpochs = 100;
constexpr int64_t kBinaryEpochs = 1000;
constexpr int64_t kFullBatchEpochs = 500;
constexpr int64_t kMostSteps = int64_t{1} << 50;

void DeclareModel(Options& options, TrainOptions& train) {
  options.Choice("--model", train.model, NamesOf(ModelKinds()),
                 "The kind of layer; gcn by default with --binary, fastgcn and ladies");
  options.Integer("--hidden", train.hidden, 1, 65536, "Width of the hidden layers");
  options.Number("--dropout", train.dropout, 0, 0.999, "Share of values dropped between layers");
  options.Integers("--fanout", train.fanout, -1,
                   "Neighbours drawn per node and layer, from the seeds outward; its length is the "
                   "number of layers, and -1 takes all");
  options.Choice("--precision", train.precision, {"fp32", "tf32", "bf16"},
                 "Of the factors in products: tf32 in all, on a GPU; bf16 in the hidden layers' "
                 "forward ones. Sums and weights stay fp32");
  options.AutoInteger("--layers", train.layers, 1, 64, "How many, where no --fanout says so");
  options.AutoInteger("--heads", train.heads, 1, 65536,
                      "Of attention, sharing --hidden; auto is 4");
  options.Flag("--residual", train.residual, "Add each hidden layer's input to its output");
  options.Flag("--layer-norm", train.layer_norm, "Normalise each hidden layer's output");
  options.Flag("--binary", train.binary,
               "Multiply the signs of inputs and weights, as packed bits");
}

void DeclareTask(Options& options, TrainOptions& train) {
  options.Choice("--task", train.task, {"node", "link", "graph"}, "What is predicted");
  options.Text("--target-type", "NAME", train.target_type,
               "The type of node to label, if several have labels");
  options.Add(
      {.name = "--metric",
       .placeholder = "NAME",
       .help =
           "Picks the best model: auto, accuracy, micro-f1, macro-f1, auc, ap, rmse, mrr or hits@K",
       .set =
           [&train](const std::string& text) {
             train.metric = text == "auto" ? text : Metric::Named(text).name;
           },
       .get = [&train] { return Options::Value(train.metric); }});
  options.Text("--class-weights", "balanced|X,X...", train.class_weights,
               "Of each class in the loss");
  options.Choice("--decoder", train.decoder, {"dot", "mlp"}, "Scores a link from its ends");
  options.Integer("--negatives", train.negatives, 1, 1000, "Random pairs for each training link");
  options.AutoInteger(
      "--eval-negatives", train.eval_negatives, 1, 100'000,
      "Non-edges for each held-out link; auto is 100 for mrr and hits@K, and else 1");
  options.Choice("--pooling", train.pooling, {"mean", "sum"}, "Of a graph's nodes");
}

std::map<std::string, std::vector<int>> ParseEdgeFanouts(const std::string& text) {
  std::map<std::string, std::vector<int>> by_type;
  for (const std::string& entry : SplitText(text, ';')) {
    const size_t equals = entry.rfind('=');
    if (equals == std::string::npos) throw InputError("expected TYPE=N,N;TYPE=N,N");
    const std::string type(Trim(entry.substr(0, equals)));
    if (by_type.contains(type)) throw InputError("{} is named twice", type);
    std::vector<int>& fanouts = by_type[type];
    for (const std::string& piece : SplitText(entry.substr(equals + 1), ',')) {
      fanouts.push_back(static_cast<int>(RequireInteger(piece, -1, INT32_MAX)));
    }
  }
  return by_type;
}

std::string EdgeFanoutText(const TrainOptions& train) {
  std::vector<std::string> entries;
  entries.reserve(train.edge_fanout.size());
  for (const auto& [name, fanouts] : train.edge_fanout)
    entries.push_back(name + "=" + Join(fanouts, ","));
  return Join(entries, ";");
}

void DeclareSampler(Options& options, TrainOptions& train) {
  options.Choice("--sampler", train.sampler, NamesOf(SamplerKinds()),
                 "How a batch's nodes are drawn");
  options.Add(
      {.name = "--edge-fanout",
       .placeholder = "'TYPE=N,N;...'",
       .help = "In place of --fanout, for these edge types",
       .set = [&train](const std::string& text) { train.edge_fanout = ParseEdgeFanouts(text); },
       .get =
           [&train] {
             return train.edge_fanout.empty() ? Options::Value() : EdgeFanoutText(train);
           }});
  options.Flag("--by-weight", train.by_weight,
               "Draw neighbours in proportion to the edges' weights");
  options.Number("--gns-share", train.gns_share, 0, 1,
                 "Of the nodes, in each epoch's cache under gns");
  options.Integer("--layer-size", train.layer_size, 1, INT32_MAX,
                  "Nodes per layer and rank, for fastgcn and ladies");
  options.Flag("--flat", train.flat, "For those: draw by the square root of their scores");
  options.Flag("--debias", train.debias,
               "For those: weigh what is drawn so that sums are unbiased");
  options.Integer("--reuse-epochs", train.reuse_epochs, 1, INT32_MAX,
                  "Epochs in a row that have the same batches and samples");
  options.Size("--reuse-memory", train.reuse_memory, 0,
               "Per rank, for keeping those samples; auto is a quarter of --memory, and the rest "
               "are drawn again");
}

void DeclareSchedule(Options& options, TrainOptions& train) {
  options.Integer("--batch-size", train.batch_size, 1, INT32_MAX, "Seeds per step, over all ranks");
  options.AutoInteger("--epochs", train.epochs, 1, INT32_MAX,
                      Format("Passes over the training examples; auto is {} ({} with --strategy "
                             "full, {} with --binary), or "
                             "as many as --steps needs",
                             kDefaultEpochs, kFullBatchEpochs, kBinaryEpochs));
  options.Integer("--steps", train.steps, 1, kMostSteps, "End the run after this many steps");
  options.Number("--lr", train.learning_rate, 0, 1e38,
                 "The learning rate; 0.001 by default with --binary");
  options.Number("--weight-decay", train.weight_decay, 0, 1e6,
                 "L2 penalty, added to the gradient; adamw takes it off the weights");
  options.Number("--embedding-decay", train.embedding_decay, 0, 1e6,
                 "In its place, for the learned embeddings of nodes without features; by default 0 "
                 "for links, and else a tenth of it");
  options.Choice("--optimizer", train.optimizer, {"adam", "adamw", "sgd"}, "As in PyTorch");
  options.Number("--momentum", train.momentum, 0, 0.9999, "Of sgd");
  options.Number("--clip", train.clip, 0, 1e30,
                 "The largest norm of a step's gradient; 0 is no limit");
  options.Choice("--schedule", train.schedule, {"constant", "linear", "cosine"},
                 "How the learning rate falls to 0 at the last step");
  options.Integer("--warmup", train.warmup, 0, kMostSteps,
                  "First steps, over which it rises from 0");
  options.Integer("--seed", train.seed, 0, kLargestInteger, "Decides weights, batches and dropout");
  options.Integer("--eval-every", train.eval_every, 1, INT32_MAX, "Epochs between validations");
  options.Integers("--eval-fanout", train.eval_fanout, -1,
                   "Validate on sampled neighbours; the final scores stay exact");
  options.Flag("--no-eval", train.no_eval, "Never evaluate, and keep the last model");
  options.Integer("--patience", train.patience, 0, INT32_MAX,
                  "Stop after this many validations without a new best; 0 never stops early, and "
                  "the default is 50 with --strategy full and 200 with --binary");
}

void DeclareDistribution(Options& options, TrainOptions& train) {
  options.Choice("--strategy", train.strategy, {"data", "split", "full"},
                 "How a step is divided among the ranks: by its examples; by the nodes of one "
                 "shared batch; or by the nodes of the whole graph, without sampling");
  options.AutoInteger("--pieces", train.pieces, 1, 1024,
                      "For full: in how many a rank computes each layer, while their rows travel; "
                      "1 overlaps nothing");
  options.Choice("--mapping", train.mapping, {"measured", "fixed"},
                 "For full: whether parts go to ranks by the time that the model takes on each");
  options.Choice("--sync", train.sync, {"racom", "lockstep"},
                 "Share gradients while later steps compute, or wait for them after each step; "
                 "lockstep by default with --strategy full");
  options.AutoInteger(
      "--staleness", train.staleness, 0, 32,
      "Reductions that RaCoM may leave pending; auto follows the network, from 0, and a "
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

void DeclareTable(Options& options, TrainOptions& train) {
  options.Choice("--embeddings", train.embeddings, {"auto", "dense", "table"},
                 "Where those of nodes without features are kept: among the weights, or in the "
                 "sharded table; auto takes that above 64 MiB, or with a budget for it");
  train.table.DeclareTraining(options);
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
  DeclareTrace(options, train.trace);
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
  DeclareTable(options, *this);
  DeclareCheckpoints(options, *this);
  DeclareModel(options, *this);
  DeclareTask(options, *this);
  DeclareSampler(options, *this);
  DeclareSchedule(options, *this);
  DeclareDistribution(options, *this);
  job.DeclareResources(options);
  DeclareGpu(options, *this);
}

void TrainOptions::Resolve(const Options& options) {
  const bool layer_wise = KindNamed(SamplerKinds(), sampler, "sampler").layer_wise;
  if (!options.Given("model") && (binary || layer_wise)) model = "gcn";
  if (full_batch()) {  // An epoch is one step, beside which its reduction is brief.
    if (!options.Given("patience")) patience = 50;
    if (!options.Given("sync") && !staleness && !sync_period) sync = "lockstep";
  }
  if (binary) {  // Signs flip slowly at first, and without end at a high rate.
    if (!options.Given("lr")) learning_rate = 0.001;
    if (!options.Given("patience")) patience = 200;
  }
  // Every node has links to learn from. Few have labels, and the others' rows would stay noise.
  if (!options.Given("embedding-decay") && task != "link") embedding_decay = weight_decay / 10;
  if (!options.Given("fanout")) {
    fanout.resize(layers.value_or(std::ssize(fanout)), fanout.back());
    if (layer_wise || full_batch()) std::ranges::fill(fanout, kAllNeighbors);
  }
  if (layer_wise && std::ranges::max(fanout) >= 0) {
    throw InputError(
        "--sampler {} draws whole layers, so it takes --layers and --layer-size, and no --fanout",
        sampler);
  }
  if (layers && *layers != std::ssize(fanout)) {
    throw InputError("--layers is {}, but --fanout has {}", *layers,
                     FormatCount(std::ssize(fanout), "value"));
  }
  for (const auto& [name, fanouts] : edge_fanout) {
    if (fanouts.size() == fanout.size()) continue;
    throw InputError("--edge-fanout has {} for {}, but the model has {}",
                     FormatCount(std::ssize(fanouts), "value"), name,
                     FormatCount(std::ssize(fanout), "layer"));
  }
  RequireCoherent();
}

int64_t TrainOptions::TotalSteps(int64_t steps_per_epoch) const {
  if (steps > 0 && !epochs) return steps;
  const int64_t usual = binary ? kBinaryEpochs : full_batch() ? kFullBatchEpochs : kDefaultEpochs;
  const int64_t passes = std::min(epochs.value_or(usual), kMostSteps / steps_per_epoch);
  return std::min(passes * steps_per_epoch, steps > 0 ? steps : kMostSteps);
}

RacomOptions TrainOptions::Synchronisation() const {
  const RacomOptions usual;
  const bool adapt = sync == "racom" && !staleness;
  return {.staleness = staleness.value_or(0),
          .period = sync_period.value_or(usual.period),
          .lockstep_start = lockstep_start,
          .adapt_staleness = adapt,
          .adapt_period = adapt && !sync_period};
}

OptimizerOptions TrainOptions::Optimization(int64_t total_steps) const {
  using enum UpdateRule;
  using enum Schedule;
  return {.learning_rate = learning_rate,
          .weight_decay = weight_decay,
          .rule = optimizer == "sgd"     ? kSgd
                  : optimizer == "adamw" ? kAdamW
                                         : kAdam,
          .momentum = momentum,
          .clip = clip,
          .schedule = schedule == "linear"   ? kLinear
                      : schedule == "cosine" ? kCosine
                                             : kConstant,
          .warmup = warmup,
          .updates = total_steps,
          .embedding_decay = embedding_decay};
}

std::map<std::string, std::string> TrainOptions::SharedSettings() const {
  const RacomOptions racom = Synchronisation();
  const auto unless = [](bool adapts, int64_t value) {
    return adapts ? "auto" : std::to_string(value);
  };
  const auto text = [](const auto& value) { return Format("{}", value); };
  return {{"model", model},
          {"hidden", text(hidden)},
          {"heads", text(heads.value_or(0))},
          {"residual", text(residual)},
          {"layer-norm", text(layer_norm)},
          {"binary", text(binary)},
          {"task", task},
          {"target-type", target_type},
          {"metric", metric},
          {"class-weights", class_weights},
          {"decoder", decoder},
          {"negatives", text(negatives)},
          {"eval-negatives", unless(!eval_negatives, eval_negatives.value_or(0))},
          {"pooling", pooling},
          {"sampler", sampler},
          {"edge-fanout", EdgeFanoutText(*this)},
          {"by-weight", text(by_weight)},
          {"gns-share", text(gns_share)},
          {"layer-size", text(layer_size)},
          {"flat", text(flat)},
          {"debias", text(debias)},
          {"reuse-epochs", text(reuse_epochs)},
          {"optimizer", optimizer},
          {"momentum", text(momentum)},
          {"clip", text(clip)},
          {"schedule", schedule},
          {"warmup", text(warmup)},
          {"dropout", text(dropout)},
          {"fanout", Join(fanout, ",")},
          {"strategy", strategy},
          {"mapping", mapping},
          {"batch-size", full_batch() ? "all" : text(batch_size)},
          {"epochs", text(epochs.value_or(0))},
          {"steps", text(steps)},
          {"lr", text(learning_rate)},
          {"weight-decay", text(weight_decay)},
          {"embedding-decay", text(embedding_decay)},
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
          {"embeddings", table.memory || table.device_memory ? "table" : embeddings},
          {"relay", table.relay},
          {"checkpoint-every", text(checkpoint_every)}};
}

}  // namespace mqgnn
