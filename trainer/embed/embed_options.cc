#include "trainer/embed/embed_options.h"

#include "common/base/error.h"
#include "trainer/model/metrics.h"
#include "trainer/model/options.h"

namespace mqgnn {
namespace {

using enum EmbedOptions::Method;

void DeclareWalks(Options& options, EmbedOptions& embed) {
  options.Group("Walks", Options::Scope::kJob);
  options.Choice(
      "--method", embed.method,
      {{"deepwalk", kDeepWalk},
       {"node2vec", kNode2vec},
       {"metapath", kMetapath},
       {"struc2vec", kStruc2vec},
       {"lightgcn", kLightGcn}},
      "How walks go; lightgcn follows metapaths, with that model and defaults for recommending");
  options.Text(
      "--metapath", "A-B,...", embed.metapath,
      "Edge types to take in turn, such as u2i-i2u (default: each type, and back if it can)");
  options.Integer("--walks", embed.walks, 1, 1'000'000, "Walks from each start, in an epoch");
  options.Integer("--walk-length", embed.length, 2, 10'000, "The nodes of a walk; 4 with a tower");
  options.Integer("--window", embed.window, 1, 1000,
                  "How many steps apart the nodes of a pair may be; 2 with a tower");
  options.Number("--p", embed.p, 0.01, 100, "For node2vec: above 1, walks seldom turn back");
  options.Number("--q", embed.q, 0.01, 100, "For node2vec: above 1, walks stay near");
  options.Flag("--ignore-weights", embed.ignore_weights,
               "Take all of a node's edges equally often");
  for (const char* key : {"method", "metapath", "walks", "walk-length"})
    options.Find(key)->Fixed("decides the walks");
  for (const char* key : {"method", "metapath"}) options.Find(key)->Usual();
}

void DeclareVectors(Options& options, EmbedOptions& embed) {
  options.Group("Model", Options::Scope::kJob);
  options.Choice("--model", embed.model,
                 {"skipgram", "lightgcn", "sage", "gin", "gat", "transformer"},
                 "Plain rows, or a tower of that convolution for each edge type");
  options.Integer("--dim", embed.dim, 1, 4096, "The width of a vector");
  options.Choice("--context", embed.own_context, {{"shared", false}, {"own", true}},
                 "With own, a node has a second vector as a destination, as in word2vec. That is "
                 "not exported, so links cannot be ranked");
  options.Choice("--similarity", embed.cosine, {{"dot", false}, {"cosine", true}},
                 "How two vectors are scored");
  options.Text("--slots", "all|none|NAME,...", embed.slots, "The discrete attributes to embed");
  options
      .Size("--slot-device-memory", embed.slot_device_memory, 0,
            "GPU memory per rank for slots; auto is a quarter of what the edges leave")
      .For(Options::Scope::kRank);
  options.Integers(
      "--fanout", embed.fanout, -1,
      "For a tower: neighbours per node, edge type and layer; -1 takes all (default: 10)");
  options.Integer("--heads", embed.heads, 1, 4096, "Attention heads, which divide --dim");
  options.Number("--alpha", embed.alpha, 0, 0.999, "For a tower: a node's own share of each layer");
  for (const char* key :
       {"model", "dim", "context", "similarity", "slots", "fanout", "heads", "alpha"})
    options.Find(key)->Fixed("shapes the model");
  for (const char* key : {"model", "dim"}) options.Find(key)->Usual();
}

void DeclareLearning(Options& options, EmbedOptions& embed) {
  options.Group("Learning", Options::Scope::kJob);
  options.Choice("--loss", embed.loss,
                 {{"softmax", PairLoss::kSoftmax},
                  {"sigmoid", PairLoss::kSigmoid},
                  {"hinge", PairLoss::kHinge}},
                 "The loss on a pair's score s and its negatives' n: cross entropy; softplus(-s) + "
                 "sum softplus(n); or sum max(0, margin - s + n)");
  options.Integer("--negatives", embed.negatives, 1, 4095,
                  "Negatives for each pair, from other walks of the batch");
  options.Number("--temperature", embed.temperature, 1e-3, 1e3,
                 "Divides the similarities; 0.25 for the cosine");
  options.Number("--margin", embed.margin, 0, 1e3, "The margin of --loss hinge");
  options.Number("--popularity", embed.popularity, 0, 1,
                 "How far scores follow a node's degree; the batch's negatives alone cancel it");
  options
      .Choice(
          "--optimizer", embed.optimizer,
          {{"adagrad", SparseRule::kAdagrad},
           {"adam", SparseRule::kAdam},
           {"shared-adam", SparseRule::kSharedAdam}},
          "The optimiser of the table. Beside a row's d weights it keeps 1 float for adagrad, 2 d "
          "+ 1 for adam, and 3 for shared-adam, which has one mean and one mean square for the row")
      .Fixed("has a state of its own");
  options
      .Number("--lr", embed.learning_rate, 0, 1e30,
              "The learning rate of the table; 0.01 for the two Adams")
      .Usual();
  options.Number("--tower-lr", embed.tower_rate, 0, 1e30,
                 "The learning rate of Adam on a tower's weights");
  options.Number("--weight-decay", embed.weight_decay, 0, 1e6,
                 "The decay of the rows that a step uses");
  options
      .Integer("--batch-size", embed.batch_size, 2, 1 << 24,
               "Walks per step, on all ranks together")
      .Fixed("decides the walks")
      .Usual();
  options.Integer("--seed", embed.seed, 0, kLargestInteger, "Decides all that is random")
      .Fixed("decides the walks");
  DeclareMetric(options, embed.metric, "recall@K or ndcg@K, on held-out links");
}

void CheckCombination(const EmbedOptions& embed, const Options& options) {
  const bool tower = embed.model != "skipgram";
  options.RefuseUnless(embed.method == kNode2vec, "--p and --q are for --method node2vec");
  options.RefuseUnless(embed.follows_metapaths(),
                       "--metapath is for --method metapath and lightgcn");
  options.RefuseUnless(tower,
                       "--fanout and --eval-fanout are for a tower; choose one with --model");
  options.RefuseUnless(!tower, "--context own is for --model skipgram");
  options.RefuseUnless(embed.model == "gat" || embed.model == "transformer",
                       "--heads is for --model gat and transformer");
  options.RefuseUnless(embed.method != kStruc2vec,
                       "--ignore-weights is not for struc2vec, which makes its own");
  // A run of the first release may have kept these three.
  options.RefuseUnless(tower || options.Inherited("alpha"),
                       "--alpha is for a tower; choose one with --model");
  options.RefuseUnless(
      (tower && embed.model != "lightgcn") || options.Inherited("tower-lr"),
      "--tower-lr is for a tower with weights: --model sage, gin, gat or transformer");
  options.RefuseUnless(embed.loss == PairLoss::kHinge || options.Inherited("margin"),
                       "--margin is for --loss hinge");
  const auto refuse = [](bool wrong, std::string_view why) {
    if (wrong) throw InputError("{}", why);
  };
  refuse(embed.metric == "auto" || !Metric::Named(embed.metric).ranks_all(),
         "--metric must be recall@K or ndcg@K, such as recall@20");
  refuse(embed.dim % embed.heads != 0, "--dim must be a multiple of --heads");
  refuse(!embed.run.eval_fanout.empty() && embed.run.eval_fanout.size() != embed.fanout.size(),
         "--eval-fanout needs as many numbers as --fanout");
  refuse(embed.fanout.size() > 16, "a tower has at most 16 layers");
  refuse(embed.window >= embed.length, "--window must be below --walk-length");
  refuse(embed.negatives >= embed.batch_size,
         "negatives come from other walks of the batch, so --batch-size must be above --negatives");
  refuse(embed.batch_size * embed.length * embed.window > 1 << 30,
         "a step would have over 2^30 pairs; lower --batch-size, --walk-length or --window");
}

}  // namespace

void EmbedOptions::Declare(Options& options) {
  job.DeclareGraph(options);
  DeclareWalks(options, *this);
  DeclareVectors(options, *this);
  DeclareLearning(options, *this);
  run.Declare(options, "1 (10 with --method lightgcn)");
  table.DeclareTraining(options);
  options
      .AutoInteger("--pass-keys", table.pass_keys, 1, 1 << 30,
                   "The most rows of a pass on one rank; auto is what fits")
      .ForBenchmarks();
  options
      .AutoInteger("--pass-steps", pass_steps, 1, int64_t{1} << 40,
                   "A fixed length for passes; auto evens out their rows")
      .For(Options::Scope::kJob)
      .ForBenchmarks();
  job.DeclareResources(options);
  job.DeclareGpuUse(options);
  DeclareSampleOn(options, sample_on);
}

void EmbedOptions::Resolve(const Options& options) {
  if (!metapath.empty()) options.Usually("method", method, kMetapath);
  if (p != 1 || q != 1) options.Usually("method", method, kNode2vec);
  const bool recommends = method == kLightGcn;
  if (recommends) options.Usually("model", model, "lightgcn");
  if (model != "skipgram") {
    options.Usually("walk-length", length, 4);
    options.Usually("window", window, 2);
    if (fanout.empty()) fanout = {10};
  }
  if (recommends) {
    const bool small = options.Given("batch-size") && batch_size < 64;
    options.Usually("walk-length", length, 10);
    options.Usually("window", window, 1);
    options.Usually("negatives", negatives, small ? batch_size - 1 : 63);
    options.Usually("popularity", popularity, 1);
    options.Usually("batch-size", batch_size, 1024);
    run.usual_epochs = 10;
    if (model != "skipgram") options.Usually("alpha", alpha, 0.3);
    options.Usually("lr", learning_rate, 0.15);
    options.Usually("weight-decay", weight_decay, 0.02);
  }
  options.Usually("window", window, std::min(window, length - 1));
  options.Usually("batch-size", batch_size, std::max(batch_size, negatives + 1));
  if (cosine) options.Usually("temperature", temperature, 0.25);
  if (optimizer != SparseRule::kAdagrad) options.Usually("lr", learning_rate, 0.01);
  CheckCombination(*this, options);
}

EmbeddingSpec EmbedOptions::Spec(const GraphInfo& graph) const {
  EmbeddingSpec spec{.model = model,
                     .dim = dim,
                     .own_context = own_context,
                     .normalize = cosine,
                     .slots = slots,
                     .layers = std::ssize(fanout),
                     .heads = heads,
                     .alpha = fanout.empty() ? 0 : alpha};
  if (spec.has_weights()) spec.edge_types = EmbeddingSpec::EdgeTypesOf(graph);
  return spec;
}

}  // namespace mqgnn
