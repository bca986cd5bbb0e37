// Which options of `train` go together.

#include <algorithm>

#include "common/base/kinds.h"
#include "common/sampling/sampler.h"
#include "trainer/job/train_options.h"
#include "trainer/models/layer.h"

namespace mqgnn {
namespace {

// An option that would do nothing is a mistake.
void RefuseUnless(bool applies, bool used, std::string_view option, std::string_view reason) {
  if (used && !applies) throw InputError("{} {}", option, reason);
}

void CheckStrategy(const TrainOptions& train) {
  const TrainOptions usual;
  RefuseUnless(train.full_batch(), train.pieces || train.mapping != usual.mapping,
               "--pieces and --mapping", "are for --strategy full");
  RefuseUnless(!train.full_batch(),
               train.sampler != usual.sampler || train.by_weight || !train.edge_fanout.empty() ||
                   !train.eval_fanout.empty() || train.reuse_epochs > 1,
               "--sampler, --by-weight, --edge-fanout, --eval-fanout and --reuse-epochs",
               "are for sampling, and --strategy full takes all neighbours");
  RefuseUnless(!train.full_batch(), train.wire != usual.wire, "--wire",
               "is for the features of a step, and --strategy full fetches them once");
  RefuseUnless(!train.full_batch(), train.server_sums != usual.server_sums, "--server-sums",
               "is for sampled batches, and --strategy full asks for no sums");
  RefuseUnless(train.strategy != "split", train.queue_depth > TrainOptions::kMostSplitDepth,
               "--queue-depth",
               Format("is at most {} under --strategy split", TrainOptions::kMostSplitDepth));
  RefuseUnless(train.strategy == "data" && train.optimizer == "adam" && train.embeddings != "dense",
               train.embeddings == "table" || train.table.memory || train.table.device_memory,
               "the table of embeddings",
               "is for --strategy data and --optimizer adam, without --embeddings dense");
  RefuseUnless(train.strategy == "data", train.sample_on == "device", "--sample-on device",
               "is for --strategy data");
  RefuseUnless(train.strategy == "data", train.reuse_memory.has_value(), "--reuse-memory",
               "is for --strategy data; under split, the samples are drawn again");
}

void CheckCombinations(const TrainOptions& train) {
  const TrainOptions usual;
  const ModelKind& model = KindNamed(ModelKinds(), train.model, "model");
  const bool layer_wise = KindNamed(SamplerKinds(), train.sampler, "sampler").layer_wise;
  const bool links = train.task == "link";
  RefuseUnless(model.has_heads, train.heads.has_value(), "--heads",
               Format("is for attention, which --model {} does not have", train.model));
  RefuseUnless(train.hidden % train.heads.value_or(1) == 0, true, "--hidden",
               "is the total over the heads, so --heads must divide it");
  RefuseUnless(train.fanout.size() > 1 || train.task != "node",
               train.heads > 1 || train.residual || train.layer_norm,
               "--heads, --residual and --layer-norm",
               "are for hidden layers, and this model has only the one that gives the outputs");
  RefuseUnless(model.has_binary_form, train.binary, "--binary",
               Format("is a form of gcn, not of {}", train.model));
  RefuseUnless(!train.residual, train.binary, "--binary",
               "layers get only signs, so there is nothing for --residual to add");
  RefuseUnless(train.wire == "fp32", train.binary, "--binary",
               "has no use for --wire bf16; partition with --binary to send bits");
  RefuseUnless(model.rule == AggregationRule::kSymmetric && !train.residual, layer_wise,
               "--sampler " + train.sampler,
               "samples GCN's matrix, and may leave out a node's own row; it needs --model gcn, "
               "without --residual");
  RefuseUnless(layer_wise, train.flat || train.debias || train.layer_size != usual.layer_size,
               "--flat, --debias and --layer-size", "are for the samplers fastgcn and ladies");
  RefuseUnless(!layer_wise, !train.edge_fanout.empty(), "--edge-fanout",
               "is for samplers that draw node by node");
  RefuseUnless(train.sampler == "neighbor", train.by_weight, "--by-weight",
               Format("is for --sampler neighbor; {} has probabilities of its own", train.sampler));
  RefuseUnless(train.sampler == "gns", train.gns_share != usual.gns_share, "--gns-share",
               "is for --sampler gns");
  RefuseUnless(train.gns_share > 0, true, "--gns-share", "of 0 caches nothing");
  RefuseUnless(layer_wise || !train.edge_fanout.empty() || std::ranges::max(train.fanout) >= 0,
               train.sampler != usual.sampler, "--sampler " + train.sampler,
               "has nothing to choose, since --fanout takes all neighbours");
  RefuseUnless(train.reuse_epochs > 1, train.reuse_memory.has_value(), "--reuse-memory",
               "needs --reuse-epochs");
  RefuseUnless(
      links,
      train.decoder != usual.decoder || train.negatives != usual.negatives || train.eval_negatives,
      "--decoder, --negatives and --eval-negatives", "are for --task link");
  RefuseUnless(!links, !train.target_type.empty(), "--target-type",
               "is for labels; partition --link-type picks the links");
  RefuseUnless(train.task == "graph", train.pooling != usual.pooling, "--pooling",
               "is for --task graph");
  RefuseUnless(train.optimizer == "sgd", train.momentum != usual.momentum, "--momentum",
               "is for --optimizer sgd");
}

}  // namespace

void TrainOptions::RequireCoherent() const {
  CheckStrategy(*this);
  CheckCombinations(*this);
  if (!eval_fanout.empty() && eval_fanout.size() != fanout.size()) {
    throw InputError("--eval-fanout has {}, but the model has {}, as --fanout says",
                     FormatCount(std::ssize(eval_fanout), "value"),
                     FormatCount(std::ssize(fanout), "layer"));
  }
  if (sync == "lockstep" && staleness.value_or(0) > 0) {
    throw InputError("--sync lockstep means a staleness of 0; drop it or --staleness");
  }
}

}  // namespace mqgnn
