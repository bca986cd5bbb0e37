#include "trainer/run/train_options.h"

#include <bit>

#include "common/base/error.h"
#include "common/base/kinds.h"
#include "common/graph/edge_data.h"
#include "trainer/run/link_defaults.h"

namespace mqgnn {
namespace {

using enum TableSettings::Embeddings;

void RefuseIdleOptions(const TrainOptions& train, const Options& options) {
  using enum StrategyOptions::Kind;
  const StrategyOptions::Kind strategy = train.strategy.kind;
  options.RefuseUnless(strategy == kFull, "--pieces and --mapping are for --strategy full");
  options.RefuseUnless(
      strategy != kFull,
      "--server-sums is for sampled batches, and --strategy full asks for no sums");
  options.RefuseUnless(
      strategy != kFull || std::max(train.loading.cache, train.loading.device_cache) <= 0,
      "--cache and --device-cache are for sampled batches, and --strategy full reads each row "
      "once");
  options.RefuseUnless(
      strategy != kSplit || train.loading.queue_depth <= StrategyOptions::kMostSplitDepth,
      Format("--queue-depth is at most {} under --strategy split",
             StrategyOptions::kMostSplitDepth));
  options.RefuseUnless(strategy == kData || train.loading.sample_on != SampleOn::kDevice,
                       "--sample-on device is for --strategy data");
  options.RefuseUnless(
      strategy == kData,
      "--reuse-memory is for --strategy data; under split, the samples are drawn again");
  options.RefuseUnless(!train.model.binary,
                       "--wire is of no use to --binary; partition with --binary to send bits");
  options.RefuseUnless(train.update.rule == UpdateRule::kSgd, "--momentum is for --optimizer sgd");
  options.RefuseUnless(!train.sync.lockstep || train.sync.staleness <= 0,
                       "--sync lockstep means a staleness of 0; drop it or --staleness");
  if (const size_t given = train.run.eval_fanout.size();
      given > 0 && given != train.sampling.fanout.size()) {
    throw InputError("--eval-fanout has {}, but the model has {}, as --fanout says",
                     FormatCount(static_cast<int64_t>(given), "value"),
                     FormatCount(std::ssize(train.sampling.fanout), "layer"));
  }
}

// Sets of graphs are often small, and need more steps than a batch of nodes would give them.
void PreferForGraphs(const GraphInfo& graph, const Options& options, TrainOptions& train) {
  constexpr uint64_t kNodesPerSeed = 4096;
  ModelOptions& model = train.model;
  SamplingOptions& sampling = train.sampling;
  if (!options.Given("model") && !sampling.layer_wise()) {
    // Attention makes the most of edges' features, and a sum can count where there are none.
    if (!graph.weighted) model.name = graph.edge_feature_width() > 0 ? "gatv2" : "gin";
    options.Usually("residual", model.residual, true);
    options.Usually("layer-norm", model.layer_norm, true);
  }
  if (train.LeavesDepthOpen(options)) sampling.fanout.push_back(sampling.fanout.back());
  if (!options.Given("hidden") && 64 % model.heads.value_or(1) == 0) model.hidden = 64;
  if (sampling.fanout.size() > 1) options.Usually("dropout", model.dropout, 0.1);
  options.Usually("lr", train.update.learning_rate, 0.002);
  if (!options.Given("weight-decay")) {
    train.update.weight_decay = 0;
    options.Usually("embedding-decay", train.update.embedding_decay, 0);
  }
  options.Usually("patience", train.run.patience, 50);
  if (!options.Given("batch-size") && !train.strategy.full_batch()) {
    sampling.batch_size = std::clamp<int64_t>(
        static_cast<int64_t>(std::bit_floor(graph.items(Split::kTrain) / kNodesPerSeed)), 32,
        sampling.batch_size);
  }
}

void PreferForEvents(const Options& options, TrainOptions& train) {
  std::vector<int>& fanout = train.sampling.fanout;
  // A pair's decoder already looks a hop further, at the neighbours that its ends share.
  if (train.task.kind != TaskOptions::Kind::kNode && train.LeavesDepthOpen(options)) {
    fanout.resize(1);
    train.model.Resolve(options, train.sampling, true);
  }
  if (!options.Given("fanout")) {
    std::ranges::fill(fanout, 8);
    fanout[0] = 32;
  }
  if (fanout.size() > 1) options.Usually("dropout", train.model.dropout, 0.1);
  options.Usually("lr", train.update.learning_rate, 0.002);
}

// The same few rows come up at many times, so a model soon learns them by heart.
void PreferForTables(const Options& options, TrainOptions& train) {
  options.Usually("batch-size", train.sampling.batch_size, 256);
  options.Usually("dropout", train.model.dropout, 0.5);
  options.Usually("lr", train.update.learning_rate, 0.001);
}

void DrawNoEdges(const Options& options, TrainOptions& train) {
  SamplingOptions& sampling = train.sampling;
  if ((options.Given("fanout") && sampling.fanout != std::vector{0}) || sampling.layers > 1 ||
      !sampling.edge_fanout.empty() || !train.run.eval_fanout.empty() || sampling.by_weight ||
      sampling.sampler != "neighbor" || train.strategy.full_batch()) {
    throw InputError(
        "--model {} reads no edge, so it takes no fan-out, layers, sampler or --strategy full",
        train.model.name);
  }
  options.RefuseUnless(false, "--window and --history are for layers, and --model none has none");
  sampling.fanout = {0};
  train.model.Resolve(options, sampling, train.task.kind != TaskOptions::Kind::kNode);
}

}  // namespace

void TrainOptions::Declare(Options& options) {
  job.DeclareGraph(options);
  model.Declare(options);
  task.Declare(options);
  sampling.Declare(options);
  DeclareUpdates(options, update);
  run.Declare(options,
              "100 (500 with --strategy full, 1000 with --binary, 30 for links by --model none)");
  options.Find("patience")->help +=
      ". The default is 50 with --strategy full or --task graph, and 200 with --binary";
  strategy.Declare(options);
  sync.Declare(options);
  loading.Declare(options);
  table.DeclareTraining(options);
  options
      .Choice("--embeddings", table.embeddings,
              {{"auto", kAuto}, {"dense", kDense}, {"table", kTable}},
              "Where those of nodes without features are kept: among the weights, or in the "
              "sharded table; auto takes that above 64 MiB, or with a budget for it")
      .For(Options::Scope::kJob);
  options.Find("table-memory")->For(Options::Scope::kKept);  // It may have decided that.
  job.DeclareResources(options);
  job.DeclareGpuUse(options);
}

void TrainOptions::Resolve(const Options& options) {
  if (strategy.full_batch()) {  // An epoch is one step, beside which its reduction is brief.
    run.usual_epochs = 500;
    options.Usually("patience", run.patience, 50);
    if (!options.Given("sync") && !sync.staleness && !sync.period) sync.lockstep = true;
  }
  if (model.binary) {  // Signs flip slowly at first, and without end at a high rate.
    run.usual_epochs = 1000;
    options.Usually("lr", update.learning_rate, 0.001);
    options.Usually("patience", run.patience, 200);
  }
  // Every node has links to learn from. Few have labels, and the others' rows would stay noise.
  if (!options.Given("embedding-decay") && task.kind != TaskOptions::Kind::kLink)
    update.embedding_decay = update.weight_decay / 10;
  sampling.Resolve(options, strategy.full_batch());
  model.Resolve(options, sampling,
                sampling.fanout.size() > 1 || task.kind != TaskOptions::Kind::kNode);
  task.Check(options);
  RefuseIdleOptions(*this, options);
  if (table.embeddings != kTable && !table.memory && !table.device_memory) return;
  if (!may_have_table())
    throw InputError(
        "the table of embeddings is for --strategy data and --optimizer adam, without --embeddings "
        "dense");
  table.embeddings = kTable;
}

bool TrainOptions::LeavesDepthOpen(const Options& options) const {
  return !options.Given("fanout") && !sampling.layers && sampling.edge_fanout.empty() &&
         run.eval_fanout.empty();
}

void TrainOptions::FitTo(const DistGraph& whole, const Options& options) {
  const GraphInfo& graph = whole.info();
  if (strategy.kind != StrategyOptions::Kind::kData) {
    RefuseTimes(graph, "--strategy " + options.TextOf("strategy"));
    if (task.kind == TaskOptions::Kind::kEdge)
      throw InputError("labels of edges are for --strategy data");
  }
  if (task.kind == TaskOptions::Kind::kGraph && !model.binary)
    PreferForGraphs(graph, options, *this);
  if (task.kind == TaskOptions::Kind::kLink) PreferForLinks(whole, options, *this);
  if (!KindNamed(ModelKinds(), model.name, "model").reads_edges) {
    DrawNoEdges(options, *this);
  } else if (graph.timed()) {
    PreferForEvents(options, *this);
    if (task.kind == TaskOptions::Kind::kNode && GivenOption(graph, kTablesOption))
      PreferForTables(options, *this);
  }
  options.RefuseUnless(sampling.fanout.size() > 1 || model.binary || model.dropout == 0 ||
                           options.Inherited("dropout"),
                       "--dropout acts between layers, and this model has one");
}

}  // namespace mqgnn
