#include "trainer/strategies/embedding/embed_options.h"

#include "common/base/error.h"
#include "trainer/inference/ranking.h"

namespace mqgnn {
namespace {

constexpr int64_t kMostEmbedSteps = int64_t{1} << 40;

void DeclareWalks(Options& options, EmbedOptions& embed) {
  options.Choice(
      "--method", embed.method, {"deepwalk", "node2vec", "metapath", "struc2vec", "lightgcn"},
      "How walks go; lightgcn follows metapaths, with that model and defaults for recommending");
  options.Text(
      "--metapath", "A-B,...", embed.metapath,
      "Edge types to take in turn, such as u2i-i2u (default: each type, and back if it can)");
  options.Integer("--walks", embed.walks, 1, 1'000'000, "From each start, in an epoch");
  options.Integer("--walk-length", embed.length, 2, 10'000, "In nodes; 4 with a tower");
  options.Integer("--window", embed.window, 1, 1000,
                  "How many steps apart the nodes of a pair may be; 2 with a tower");
  options.Number("--p", embed.p, 0.01, 100, "For node2vec: above 1, walks seldom turn back");
  options.Number("--q", embed.q, 0.01, 100, "For node2vec: above 1, walks stay near");
  options.Flag("--ignore-weights", embed.ignore_weights,
               "Take all of a node's edges equally often");
  options.Choice("--sample-on", embed.sample_on, {"auto", "host", "device"},
                 "Where edges are read; auto is the GPU if all parts are mapped and fit");
}

void DeclareVectors(Options& options, EmbedOptions& embed) {
  options.Choice("--model", embed.model,
                 {"skipgram", "lightgcn", "sage", "gin", "gat", "transformer"},
                 "Plain rows, or a tower of that convolution for each edge type");
  options.Integer("--dim", embed.dim, 1, 4096, "The width of a vector");
  options.Choice("--context", embed.context, {"shared", "own"},
                 "With own, a node has a second vector as a destination, as in word2vec");
  options.Choice("--similarity", embed.similarity, {"dot", "cosine"}, "Of two vectors");
  options.Text("--slots", "all|none|NAME,...", embed.slots, "The discrete attributes to embed");
  options.Size("--slot-device-memory", embed.slot_device_memory, 0,
               "GPU memory per rank for them; auto is a quarter of what the edges leave");
  options.Integers(
      "--fanout", embed.fanout, -1,
      "For a tower: neighbours per node, edge type and layer; -1 takes all (default: 10)");
  options.Integer("--heads", embed.heads, 1, 4096, "Of attention, sharing --dim");
  options.Number("--alpha", embed.alpha, 0, 0.999, "For a tower: a node's own share of each layer");
}

void DeclareLearning(Options& options, EmbedOptions& embed) {
  options.Choice("--loss", embed.loss, {"softmax", "sigmoid", "hinge"},
                 "Of a pair and its negatives");
  options.Integer("--negatives", embed.negatives, 1, 4095,
                  "For each pair, from other walks of the batch");
  options.Number("--temperature", embed.temperature, 1e-3, 1e3,
                 "Divides the similarities; 0.25 for the cosine");
  options.Number("--margin", embed.margin, 0, 1e3, "Of the hinge");
  options.Number("--popularity", embed.popularity, 0, 1,
                 "How far scores follow a node's degree; the batch's negatives alone cancel it");
  options.Choice("--optimizer", embed.optimizer, {"adagrad", "adam", "shared-adam"},
                 "Of the table");
  options.Number("--lr", embed.learning_rate, 0, 1e30, "Of the table; 0.01 for the two Adams");
  options.Number("--tower-lr", embed.tower_rate, 0, 1e30, "Of Adam, on a tower's weights");
  options.Number("--weight-decay", embed.weight_decay, 0, 1e6, "On the rows that a step uses");
  options.Integer("--batch-size", embed.batch_size, 2, 1 << 24,
                  "Walks per step, on all ranks together");
  options.Integer("--epochs", embed.epochs, 1, 1'000'000, "How often each start takes its walks");
  options.Integer("--steps", embed.steps, 0, kMostEmbedSteps,
                  "End after this many, and not after the default --epochs; 0 for no limit");
  options.Integer("--seed", embed.seed, 0, kLargestInteger, "Of all that is random");
}

void DeclareRun(Options& options, EmbedOptions& embed) {
  options.Add(
      {.name = "--metric",
       .placeholder = "recall@K|ndcg@K",
       .help = "On held-out links; it picks the best model",
       .set = [&embed](const std::string& text) { embed.metric = RankMetric::Named(text).name(); },
       .get = [&embed] { return Options::Value(embed.metric); }});
  options.Integer("--eval-every", embed.eval_every, 1, 1'000'000, "Epochs between validations");
  options.AutoInteger("--eval-users", embed.eval_users, 1, kLargestInteger,
                      "Score a sample of this many sources; auto takes all, but on a large graph");
  options.Integers("--eval-fanout", embed.eval_fanout, -1, "Sample a tower's neighbours there too");
  options.Flag("--no-eval", embed.no_eval, "Score nothing, and keep the last model");
  options.Integer("--patience", embed.patience, 0, kLargestInteger,
                  "Stop after this many validations without a better model; 0 never stops");
  options.Integer("--checkpoint-every", embed.checkpoint_every, 0, kMostEmbedSteps,
                  "Steps between checkpoints, beside those by time");
  options.Number("--checkpoint-seconds", embed.checkpoint_seconds, 0, 1e9,
                 "Time between checkpoints; 0 for none");
  DeclareTrace(options, embed.trace);
  options.Flag("--resume", embed.resume, "Go on from the newest checkpoint, if there is one")
      .saved = false;
  options.Text("--init-from", "RUN", embed.init_from,
               "Start from that run's table; ids that it lacks start afresh");
  options.Flag("--overwrite", embed.overwrite, "Replace a run that is already there").saved = false;
}

void CheckCombination(const EmbedOptions& embed) {
  const auto refuse = [](bool wrong, std::string_view why) {
    if (wrong) throw InputError("{}", why);
  };
  const bool tower = embed.model != "skipgram";
  const bool attends = embed.model == "gat" || embed.model == "transformer";
  refuse(embed.method != "node2vec" && (embed.p != 1 || embed.q != 1),
         "--p and --q are for --method node2vec");
  refuse(!embed.metapath.empty() && embed.method != "metapath" && embed.method != "lightgcn",
         "--metapath is for --method metapath and lightgcn");
  refuse(!tower && !(embed.fanout.empty() && embed.eval_fanout.empty()),
         "--fanout and --eval-fanout are for a tower; choose one with --model");
  refuse(tower && embed.context == "own", "--context own is for --model skipgram");
  refuse(!attends && embed.heads > 1, "--heads is for --model gat and transformer");
  refuse(embed.dim % embed.heads != 0, "--dim must be a multiple of --heads");
  refuse(!embed.eval_fanout.empty() && embed.eval_fanout.size() != embed.fanout.size(),
         "--eval-fanout needs as many numbers as --fanout");
  refuse(embed.fanout.size() > 16, "a tower has at most 16 layers");
  refuse(embed.window >= embed.length, "--window must be below --walk-length");
  refuse(embed.negatives >= embed.batch_size,
         "negatives come from other walks of the batch, so --batch-size must be above --negatives");
  refuse(embed.batch_size * embed.length * embed.window > 1 << 30,
         "a step would have over 2^30 pairs; lower --batch-size, --walk-length or --window");
  refuse(embed.method == "struc2vec" && embed.ignore_weights,
         "--ignore-weights is not for struc2vec, which makes its own");
  refuse(embed.slots.empty(), "--slots needs all, none, or some names");
}

void RefuseIdleOptions(const EmbedOptions& embed, const Options& options) {
  const EmbedOptions usual;
  const auto refuse = [&](bool idle, const std::string& key, std::string_view use) {
    if (idle && options.Given(key) && !options.Inherited(key))
      throw InputError("--{} is for {}", key, use);
  };
  const bool tower = embed.model != "skipgram";
  refuse(!tower && embed.alpha != usual.alpha, "alpha", "a tower; choose one with --model");
  refuse((!tower || embed.model == "lightgcn") && embed.tower_rate != usual.tower_rate, "tower-lr",
         "a tower with weights: --model sage, gin, gat or transformer");
  refuse(embed.loss != "hinge" && embed.margin != usual.margin, "margin", "--loss hinge");
}

}  // namespace

void EmbedOptions::Declare(Options& options) {
  job.DeclareGraph(options);
  options.Text("-o,--output", "DIR", output, "The run folder to write").required = true;
  DeclareWalks(options, *this);
  DeclareVectors(options, *this);
  DeclareLearning(options, *this);
  DeclareRun(options, *this);
  table.DeclareTraining(options);
  options.AutoInteger("--pass-keys", table.pass_keys, 1, 1 << 30,
                      "The most rows of a pass on one rank; auto is what fits");
  options.AutoInteger("--pass-steps", pass_steps, 1, kMostEmbedSteps,
                      "A fixed length for passes; auto evens out their rows");
  job.DeclareResources(options);
  job.DeclareGpuUse(options);
}

void EmbedOptions::Resolve(const Options& options) {
  const auto usually = [&]<class T>(const char* key, T& value,
                                    const std::type_identity_t<T>& usual) {
    if (!options.Given(key)) value = usual;
  };
  if (!metapath.empty()) usually("method", method, "metapath");
  if (p != 1 || q != 1) usually("method", method, "node2vec");
  const bool recommends = method == "lightgcn";
  if (recommends) usually("model", model, "lightgcn");
  if (model != "skipgram") {
    usually("walk-length", length, 4);
    usually("window", window, 2);
    if (fanout.empty()) fanout = {10};
  }
  if (recommends) {
    const bool small = options.Given("batch-size") && batch_size < 64;
    usually("walk-length", length, 10);
    usually("window", window, 1);
    usually("negatives", negatives, small ? batch_size - 1 : 63);
    usually("popularity", popularity, 1);
    usually("batch-size", batch_size, 1024);
    usually("epochs", epochs, 10);
    if (model != "skipgram") usually("alpha", alpha, 0.3);
    usually("lr", learning_rate, 0.15);
    usually("weight-decay", weight_decay, 0.02);
  }
  usually("window", window, std::min(window, length - 1));
  usually("batch-size", batch_size, std::max(batch_size, negatives + 1));
  if (similarity == "cosine") usually("temperature", temperature, 0.25);
  if (optimizer != "adagrad") usually("lr", learning_rate, 0.01);
  if (steps > 0) usually("epochs", epochs, 1'000'000);
  CheckCombination(*this);
  RefuseIdleOptions(*this, options);
}

EmbeddingSpec EmbedOptions::Spec(const GraphInfo& graph) const {
  EmbeddingSpec spec{.model = model,
                     .dim = dim,
                     .own_context = context == "own",
                     .normalize = similarity == "cosine",
                     .slots = slots,
                     .layers = std::ssize(fanout),
                     .heads = heads,
                     .alpha = fanout.empty() ? 0 : alpha};
  if (spec.has_weights()) spec.edge_types = EmbeddingSpec::EdgeTypesOf(graph);
  return spec;
}

EmbedOptions::Settings EmbedOptions::FixedSettings() const {
  const auto text = [](auto value) { return Format("{}", value); };
  return {{"method", method},       {"metapath", metapath},
          {"walks", text(walks)},   {"walk-length", text(length)},
          {"seed", text(seed)},     {"batch-size", text(batch_size)},
          {"model", model},         {"dim", text(dim)},
          {"context", context},     {"similarity", similarity},
          {"slots", slots},         {"fanout", Join(fanout, ",")},
          {"heads", text(heads)},   {"alpha", text(alpha)},
          {"optimizer", optimizer}, {"metric", metric}};
}

EmbedOptions::Settings EmbedOptions::SharedSettings() const {
  const auto text = [](auto value) { return Format("{}", value); };
  Settings all = FixedSettings();
  all.insert({{"window", text(window)},
              {"p", text(p)},
              {"q", text(q)},
              {"ignore-weights", text(ignore_weights)},
              {"loss", loss},
              {"negatives", text(negatives)},
              {"temperature", text(temperature)},
              {"margin", text(margin)},
              {"popularity", text(popularity)},
              {"lr", text(learning_rate)},
              {"tower-lr", text(tower_rate)},
              {"weight-decay", text(weight_decay)},
              {"epochs", text(epochs)},
              {"steps", text(steps)},
              {"pass-steps", text(pass_steps.value_or(0))},
              {"relay", table.relay},
              {"eval-every", text(eval_every)},
              {"eval-users", text(eval_users.value_or(0))},
              {"eval-fanout", Join(eval_fanout, ",")},
              {"no-eval", text(no_eval)},
              {"patience", text(patience)},
              {"checkpoint-every", text(checkpoint_every)}});
  return all;
}

}  // namespace mqgnn
