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
              "with --task graph")
      .Usual();
  options.Integer("--hidden", hidden, 1, 65536, "Width of the hidden layers").Usual();
  options
      .Number("--dropout", dropout, 0, 0.999,
              "Share of values dropped between layers; 0.1 by default with times or --task graph")
      .Usual();
  options.AutoInteger("--heads", heads, 1, 65536, "Of attention, sharing --hidden; auto is 4");
  options.Flag("--residual", residual, "Add each hidden layer's input to its output");
  options.Flag("--layer-norm", layer_norm, "Normalise each hidden layer's output");
  options.Flag("--binary", binary, "Multiply the signs of inputs and weights, as packed bits");
  options.Choice("--precision", precision,
                 {{"fp32", kFloat32}, {"tf32", kTf32}, {"bf16", kBfloat16}},
                 "Of the factors in products: tf32 in all, on a GPU; bf16 in the hidden layers' "
                 "forward ones. Sums and weights stay fp32");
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
  options.Text("--class-weights", "balanced|X,X...", class_weights, "Of each class in the loss");
  options.Choice(
      "--decoder", decoder, {{"dot", Head::kDot}, {"mlp", Head::kMlp}, {"pair", Head::kPair}},
      "Scores a link from its ends; with times, pair is the default and sees their own past");
  options.Integer("--negatives", negatives, 1, 1000,
                  "Random pairs for each training link; 4 by default with times");
  options
      .AutoInteger("--eval-negatives", eval_negatives, 1, 100'000,
                   "Non-edges for each held-out link; auto is 100 for mrr and hits@K (20 with "
                   "times), and else 1")
      .Fixed("picked its best model");
  options.Choice("--pooling", pooling, {{"mean", Head::kMeanPool}, {"sum", Head::kSumPool}},
                 "Of a graph's nodes");
}

void TaskOptions::Check(const Options& options) const {
  const bool ranks_all = metric != "auto" && Metric::Named(metric).ranks_all();
  options.RefuseUnless(kind == Kind::kLink,
                       "--decoder, --negatives and --eval-negatives are for --task link");
  options.RefuseUnless(!ranks_all,
                       Format("--eval-negatives is not for {}, which ranks all nodes", metric));
  options.RefuseUnless(ranks_all, "--eval-users is for --metric recall@K and ndcg@K");
  options.RefuseUnless(
      kind != Kind::kLink && kind != Kind::kEdge,
      "--target-type is for labels of nodes; partition --link-type picks the links");
  options.RefuseUnless(kind == Kind::kNode, "--examples is for --task node");
  options.RefuseUnless(!examples.file.empty(), "--label-kind and --no-label describe --examples");
  options.RefuseUnless(kind == Kind::kGraph, "--pooling is for --task graph");
}

}  // namespace mqgnn
