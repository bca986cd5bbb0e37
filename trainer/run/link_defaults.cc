#include "trainer/run/link_defaults.h"

#include <bit>

#include "common/base/log.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "trainer/data/tasks/trends.h"
#include "trainer/model/metrics.h"

namespace mqgnn {
namespace {

class LinkDefaults {
 public:
  LinkDefaults(const DistGraph& graph, const Options& options, TrainOptions& train)
      : graph_(graph),
        info_(graph.info()),
        links_(LinkTypesOf(info_)[0]),
        options_(options),
        train_(train),
        task_(train.task) {
    if (task_.metric != "auto") metric_ = Metric::Named(task_.metric);
  }

  void Apply() {
    info_.timed() ? ChooseForLog() : ChooseForGraph();
    if (plain()) RefuseIdleDecay();
    if (task_.loss == LinkLoss::kSigmoid)
      return options_.Usually("negatives", task_.negatives, info_.timed() ? 4 : 1);
    const bool shared = task_.shares_negatives() && (plain() || !info_.timed());
    options_.Usually("negatives", task_.negatives, shared ? 1024 : 15);
    if (plain()) TunePlainModel();
  }

 private:
  bool plain() const { return train_.model.name == "none"; }
  bool two_types() const { return links_.source_type != links_.target_type; }
  bool featureless() const {
    return CountFeatures(info_) == 0 &&
           std::ranges::none_of(info_.columns,
                                [&](const Column& each) { return HoldsFeatures(info_, each); });
  }

  // Whether an option asks for what only a layer on the graph has.
  bool AsksForLayers() const {
    const ModelOptions& model = train_.model;
    const SamplingOptions& sampling = train_.sampling;
    return !train_.LeavesDepthOpen(options_) || train_.strategy.full_batch() || model.residual ||
           model.layer_norm || model.binary ||
           model.precision == ModelOptions::Factors::kBfloat16 || sampling.by_weight ||
           sampling.sampler != "neighbor" || !sampling.window.empty() ||
           options_.Given("history") || options_.Given("dropout");
  }

  void ChooseForLog() {
    const bool recommends = plain() || (metric_ ? metric_->recommends()
                                                : !task_.eval_negatives && LinksAreChoices(graph_));
    options_.Usually("decoder", task_.decoder, recommends ? Head::kDot : Head::kPair);
    if (!recommends && two_types() && !metric_ && !options_.Given("decoder"))
      LogInfo("learning the next event, repeats included; --metric ndcg@10 learns a recommender");
    if (!recommends || !IsBilinear(task_.decoder)) return;
    options_.Usually("loss", task_.loss, LinkLoss::kSoftmax);
    // Layers on events have no learned rows, and so know nothing of a source's taste.
    if (options_.Given("model") || !two_types() || AsksForLayers() || task_.decoder != Head::kDot ||
        !task_.shares_negatives())
      return;
    train_.model.name = "none";
    LogInfo(
        "learning a recommender, which reads no values of events; --decoder pair predicts the next "
        "event from all that came before");
  }

  void ChooseForGraph() {
    if (links_.is_relation || (links_.directed && !two_types()))
      options_.Usually("decoder", task_.decoder, Head::kComplex);
    // These options speak of single pairs, whose scores only the sigmoid makes comparable.
    const bool scores_pairs =
        !options_.Given("loss") && (options_.Given("negatives") || task_.eval_negatives > 0 ||
                                    train_.strategy.kind != StrategyOptions::Kind::kData ||
                                    (metric_ && !metric_->recommends() && !metric_->ranks_links()));
    const bool ranks =
        links_.is_relation || (two_types() && !scores_pairs && IsBilinear(task_.decoder));
    // Where ids are all that is known, layers on the graph cost much and add nothing.
    const bool only_ids = featureless() && info_.edge_feature_width() == 0 &&
                          (links_.is_relation || info_.edge_types.size() <= 2);
    if (ranks && only_ids && !AsksForLayers()) options_.Usually("model", train_.model.name, "none");
    if (ranks || plain()) options_.Usually("loss", task_.loss, LinkLoss::kSoftmax);
  }

  void RefuseIdleDecay() const {
    options_.RefuseUnless(
        train_.update.weight_decay == 0 || task_.decoder != Head::kDot || !featureless(),
        "--weight-decay leaves embeddings alone, and this model has nothing else; pass "
        "--embedding-decay or --penalty");
  }

  void TunePlainModel() {
    const bool relations = links_.is_relation;
    const int64_t count = info_.edges() / (links_.directed ? 1 : 2);
    options_.Usually(
        "batch-size", train_.sampling.batch_size,
        std::clamp<int64_t>(static_cast<int64_t>(std::bit_floor<uint64_t>(count / 128)), 128,
                            relations ? 2048 : 4096));
    if (task_.shares_negatives())
      options_.Usually("penalty", task_.penalty, relations ? 0.02 : 0.2);
    if (relations) options_.Usually("hidden", train_.model.hidden, 256);
    options_.Usually("lr", train_.update.learning_rate, 0.02);
    options_.Usually("weight-decay", train_.update.weight_decay, 0);
    if (train_.run.steps > 0) return;
    options_.Usually("schedule", train_.update.schedule, Schedule::kCosine);
    train_.run.usual_epochs = 30;
  }

  const DistGraph& graph_;
  const GraphInfo& info_;
  LinkType links_;
  const Options& options_;
  TrainOptions& train_;
  TaskOptions& task_;
  std::optional<Metric> metric_;
};

}  // namespace

void PreferForLinks(const DistGraph& graph, const Options& options, TrainOptions& train) {
  LinkDefaults(graph, options, train).Apply();
}

}  // namespace mqgnn
