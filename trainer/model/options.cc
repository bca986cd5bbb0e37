#include "trainer/model/options.h"

#include "common/base/kinds.h"
#include "trainer/model/metrics.h"

namespace mqgnn {

void ModelOptions::Declare(Options& options) {
  using enum Factors;
  options.Group("Model", Options::Scope::kJob);
  options
      .Choice("--model", name, NamesOf(ModelKinds()),
              "The kind of layer; gcn by default with --binary, fastgcn and ladies; gin or gatv2 "
              "with --task graph; none for links without features, of two types or with relations")
      .Usual();
  options.Integer("--hidden", hidden, 1, 65536, "Width of the hidden layers").Usual();
  options
      .Number("--dropout", dropout, 0, 0.999,
              "Share of values dropped between layers; 0.1 by default for events or --task graph")
      .Usual();
  options.AutoInteger("--heads", heads, 1, 65536,
                      "Attention heads, which divide --hidden; auto is 4");
  options.Flag("--residual", residual, "Add each hidden layer's input to its output");
  options.Flag("--layer-norm", layer_norm, "Normalise each hidden layer's output");
  options.Flag("--binary", binary, "Multiply the signs of inputs and weights, as packed bits");
  options.Choice("--precision", precision,
                 {{"fp32", kFloat32}, {"tf32", kTf32}, {"bf16", kBfloat16}},
                 "tf32 rounds the factors of all products, on a GPU. bf16 rounds those of the "
                 "hidden layers, and is slower than fp32 on a processor without bf16 products. "
                 "Sums, weights and evaluation stay fp32");
}

void ModelOptions::Resolve(const Options& options, const SamplingOptions& sampling,
                           bool has_hidden_layer) {
  if (!options.Given("model") && (binary || sampling.layer_wise())) name = "gcn";
  const ModelKind& kind = KindNamed(ModelKinds(), name, "model");
  options.RefuseUnless(kind.has_heads,
                       Format("--heads is for attention, which --model {} does not have", name));
  if (hidden % heads.value_or(1) != 0)
    throw InputError("--hidden is the total over the heads, so --heads must divide it");
  if (!has_hidden_layer && (heads > 1 || residual || layer_norm)) {
    throw InputError(
        "--heads, --residual and --layer-norm are for hidden layers, and this "
        "model has only the one that gives the outputs");
  }
  options.RefuseUnless(
      precision != Factors::kBfloat16 || sampling.fanout.size() > 1,
      "--precision bf16 is for the layers below the last, and this model has only one");
  options.RefuseUnless(kind.has_binary_form, Format("--binary is a form of gcn, not of {}", name));
  options.RefuseUnless(!residual,
                       "--binary layers get only signs, so there is nothing for --residual to add");
  options.RefuseUnless(
      precision != Factors::kBfloat16,
      "--binary layers multiply signs, so there is nothing for --precision bf16 to round");
  options.RefuseUnless(
      !sampling.layer_wise() || (kind.rule == AggregationRule::kSymmetric && !residual),
      Format("--sampler {} samples GCN's matrix, and may leave out a node's own row; it needs "
             "--model gcn, without --residual",
             sampling.sampler));
}

void DeclareMetric(Options& options, std::string& metric, const std::string& names) {
  options
      .Add({.name = "--metric",
            .placeholder = "NAME",
            .help = "Picks the best model: " + names,
            .set =
                [&metric](const std::string& text) {
                  metric = text == "auto" ? text : Metric::Named(text).name;
                },
            .get = [&metric] { return Options::Value(metric); }})
      .Fixed("picked its best model")
      .Usual();
}

void TaskOptions::Declare(Options& options) {
  options.Group("Task", Options::Scope::kJob);
  options
      .Choice("--task", kind,
              {{"node", Kind::kNode},
               {"edge", Kind::kEdge},
               {"link", Kind::kLink},
               {"graph", Kind::kGraph}},
              "What is predicted")
      .Usual();
  options
      .Text("--target-type", "NAME", target_type,
            "The type of node to label, if several have labels")
      .Fixed("decides the batches");
  options
      .Text("--examples", "FILE", examples.file,
            "Labels of nodes, in place of the dataset's: a table with id, label, and perhaps time "
            "and split")
      .For(Options::Scope::kKept);
  options.Choice("--label-kind", examples.label_kind, {"auto", "class", "several", "number"},
                 "Whether each of those has a class, several classes, or a number");
  options.Text("--no-label", "TEXT", examples.no_label,
               "What marks one without a label, such as -1");
  DeclareMetric(
      options, metric,
      "auto, accuracy, micro-f1, macro-f1, auc, ap, rmse, mrr, hits@K, recall@K or ndcg@K");
  options.Text("--class-weights", "balanced|X,X...", class_weights,
               "The weight of each class in the loss, in the order of `mqgnn info`");
  options.Choice("--decoder", decoder,
                 {{"dot", Head::kDot},
                  {"mlp", Head::kMlp},
                  {"pair", Head::kPair},
                  {"complex", Head::kComplex},
                  {"distmult", Head::kDistMult}},
                 "Scores a link from its ends. The default is complex for relations and directed "
                 "links, and pair with times; only those two have a direction");
  options.Choice(
      "--loss", loss,
      {{"sigmoid", LinkLoss::kSigmoid}, {"softmax", LinkLoss::kSoftmax}, {"bpr", LinkLoss::kBpr}},
      "The loss on a link and its negatives; softmax by default for relations, two types and "
      "--model none");
  options.Integer("--negatives", negatives, 1, 1'000'000,
                  "Random pairs for each training link, 4 by default with times; under softmax and "
                  "bpr, nodes that a step's links share, 1,024 by default");
  options
      .Text("--negative-pairs", "FILE", negative_pairs,
            "Pairs that are known to be no links, in the form of predict's --pairs. They give half "
            "of their source's negatives, and no negatives are then shared")
      .For(Options::Scope::kKept);
  options.Number("--penalty", penalty, 0, 1e6,
                 "Adds this times the cubes of a link's factors to the loss; see docs/links.md for "
                 "the defaults");
  options.AutoInteger(
      "--eval-negatives", eval_negatives, 1, 100'000,
      "Non-edges for each held-out link, or all, which is the default for relations; else auto is "
      "100 for mrr and hits@K (20 with times), and 1 for the others");
  Options::Option& drawn = options.Find("eval-negatives")->Fixed("picked its best model");
  drawn.placeholder = "auto|all|N";
  drawn.set = [this, set = drawn.set](const std::string& text) {
    text == "all" ? void(eval_negatives = kAllNodes) : set(text);
  };
  drawn.get = [this, get = drawn.get] {
    return eval_negatives == kAllNodes ? Options::Value("all") : get();
  };
  options.Choice("--pooling", pooling, {{"mean", Head::kMeanPool}, {"sum", Head::kSumPool}},
                 "How --task graph pools a graph's nodes");
}

void TaskOptions::Check(const Options& options) const {
  const bool ranks_all = metric != "auto" && Metric::Named(metric).ranks_all();
  options.RefuseUnless(kind == Kind::kLink,
                       "--decoder, --loss, --negatives, --negative-pairs, --penalty and "
                       "--eval-negatives are for --task link");
  options.RefuseUnless(!ranks_all,
                       Format("--eval-negatives is not for {}, which ranks all nodes", metric));
  options.RefuseUnless(
      kind != Kind::kLink && kind != Kind::kEdge,
      "--target-type is for labels of nodes; partition --link-type picks the links");
  options.RefuseUnless(kind == Kind::kNode, "--examples is for --task node");
  options.RefuseUnless(!examples.file.empty(), "--label-kind and --no-label describe --examples");
  options.RefuseUnless(kind == Kind::kGraph, "--pooling is for --task graph");
}

}  // namespace mqgnn
