#include "trainer/data/options.h"

#include "common/base/kinds.h"
#include "common/base/text.h"
#include "common/sampling/sampler.h"

namespace mqgnn {
namespace {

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

Options::Value EdgeFanoutText(const std::map<std::string, std::vector<int>>& by_type) {
  std::vector<std::string> entries;
  entries.reserve(by_type.size());
  for (const auto& [name, fanouts] : by_type) entries.push_back(name + "=" + Join(fanouts, ","));
  return entries.empty() ? Options::Value() : Join(entries, ";");
}

}  // namespace

void SamplingOptions::Declare(Options& options) {
  options.Group("Batches", Options::Scope::kJob);
  options
      .Integers("--fanout", fanout, -1,
                "Neighbours drawn per node and layer, from the seeds outward; its length is the "
                "number of layers, and -1 takes all. With times, the default is 32 and then 8")
      .Usual();
  options.AutoInteger("--layers", layers, 1, 64, "How many layers, where no --fanout says so")
      .For(Options::Scope::kRank);
  options.Integer("--batch-size", batch_size, 1, INT32_MAX, "Seeds per step, over all ranks")
      .Fixed("decides the batches")
      .Usual();
  options.Integer("--seed", seed, 0, kLargestInteger, "Decides weights, batches and dropout")
      .Fixed("decides the batches");
  options.Choice("--sampler", sampler, NamesOf(SamplerKinds()), "How a batch's nodes are drawn");
  options.Add({.name = "--edge-fanout",
               .placeholder = "'TYPE=N,N;...'",
               .help = "A fan-out for each named edge type, such as 'buys=10,5;follows=0,-1'; "
                       "--fanout counts for each of the others",
               .set = [this](const std::string& text) { edge_fanout = ParseEdgeFanouts(text); },
               .get = [this] { return EdgeFanoutText(edge_fanout); }});
  options.Flag(
      "--by-weight", by_weight,
      "Draw neighbours in proportion to the edges' weights, and never an edge of weight 0");
  options.Choice("--history", uniform_history, {{"latest", false}, {"uniform", true}},
                 "With times: which of a node's earlier edges are drawn");
  options.Text("--window", "TIME", window, "With times: see no edge that is older, such as 30d");
  options.Number("--gns-share", gns_share, 0, 1,
                 "For --sampler gns: the share of the nodes in each epoch's cache");
  options.Integer("--layer-size", layer_size, 1, INT32_MAX,
                  "Nodes per layer and rank, for fastgcn and ladies");
  options.Flag("--flat", flat, "For fastgcn and ladies: draw by the square root of the scores");
  options.Flag("--debias", debias,
               "For fastgcn and ladies: weigh what is drawn so that sums are unbiased");
  options.Integer("--reuse-epochs", reuse_epochs, 1, INT32_MAX,
                  "Epochs in a row that have the same batches and samples");
  options
      .Size("--reuse-memory", reuse_memory, 0,
            "Memory per rank for the samples of --reuse-epochs; auto is a quarter of --memory, and "
            "the rest are drawn again, with the same result")
      .For(Options::Scope::kRank);
}

bool SamplingOptions::layer_wise() const {
  return KindNamed(SamplerKinds(), sampler, "sampler").layer_wise;
}

void SamplingOptions::Resolve(const Options& options, bool full_batch) {
  if (!options.Given("fanout")) {
    fanout.resize(layers.value_or(std::ssize(fanout)), fanout.back());
    if (layer_wise() || full_batch) std::ranges::fill(fanout, kAllNeighbors);
  }
  const bool limited = std::ranges::max(fanout) >= 0;
  if (layer_wise() && limited) {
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
  options.RefuseUnless(!full_batch,
                       "--sampler, --by-weight, --edge-fanout, --eval-fanout and --reuse-epochs "
                       "are for sampling, and --strategy full takes all neighbours");
  options.RefuseUnless(layer_wise(),
                       "--flat, --debias and --layer-size are for the samplers fastgcn and ladies");
  options.RefuseUnless(!layer_wise(), "--edge-fanout is for samplers that draw node by node");
  options.RefuseUnless(
      sampler == "neighbor",
      Format("--by-weight is for --sampler neighbor; {} has probabilities of its own", sampler));
  options.RefuseUnless(sampler == "gns", "--gns-share is for --sampler gns");
  options.RefuseUnless(gns_share > 0, "--gns-share of 0 caches nothing");
  options.RefuseUnless(
      layer_wise() || limited || !edge_fanout.empty(),
      Format("--sampler {} has nothing to choose, since --fanout takes all neighbours", sampler));
  options.RefuseUnless(reuse_epochs > 1, "--reuse-memory needs --reuse-epochs");
}

void DeclareSampleOn(Options& options, SampleOn& place) {
  using enum SampleOn;
  options
      .Choice("--sample-on", place, {{"auto", kAuto}, {"host", kHost}, {"device", kDevice}},
              "Where a GPU job samples; auto is the GPU if all parts are mapped, the sampler draws "
              "node by node, no fan-out is over 128, and the edges fit. Both give the same sample")
      .For(Options::Scope::kRank);
}

void LoadingOptions::Declare(Options& options) {
  options.Group("Loading");
  options.AutoInteger(
      "--queue-depth", queue_depth, 0, 256,
      "Batches in each queue; auto follows the stages' times, and 0 runs them in turn");
  options.Size("--cache", cache, 0,
               "Memory per rank for the most used remote features; auto is up to a quarter of "
               "--memory, and 0 is none");
  options
      .Choice("--server-sums", server_sums, {{"auto", true}, {"off", false}},
              "Have servers aggregate their features, where that moves fewer bytes")
      .ForBenchmarks();
  options
      .Choice("--wire", wire, {{"fp32", Precision::kFloat32}, {"bf16", Precision::kBfloat16}},
              "Precision of the features that servers send for training. bf16 halves their bytes, "
              "and makes the losses depend slightly on which rows are remote")
      .For(Options::Scope::kJob);
  options.Size("--device-cache", device_cache, 0,
               "GPU memory per rank for the most used features; auto is all of them if they are "
               "mapped and fit, or else three quarters of what is left, and 0 is none");
  options
      .Choice("--shard-cache", shard_cache, {{"auto", true}, {"off", false}},
              "Spread one device cache over a host's GPUs, if they can read each other's memory")
      .ForBenchmarks();
  DeclareSampleOn(options, sample_on);
}

}  // namespace mqgnn
