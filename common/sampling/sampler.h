#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/graph/dist_graph.h"
#include "common/sampling/block.h"
#include "common/sampling/event_code.h"

namespace mqgnn {

// All that is random about a batch follows from these, which are the same on every rank.
struct BatchKeys {
  RandomKey step;
  RandomKey epoch;
  HiddenEdges hidden;  // Which no block may have.
  // On a timed graph: the time of each seed, and the rows of each pair's source and target.
  std::span<const double> times;
  std::span<const Row> pairs;
  std::span<const float> features;  // There, a row for each pair that has its own.
};

struct HistoryPlan;

// Turns a batch's seeds into the blocks that compute them.
class Sampler {
 public:
  virtual ~Sampler() = default;

  // One block per layer, input layer first; the last one's destinations are the seeds, which must
  // be distinct. The result depends only on the arguments. Safe to call from many threads.
  virtual std::vector<Block> Sample(std::span<const NodeId> seeds, const BatchKeys& keys) const = 0;

  // One of those blocks, for ranks that split a batch and so meet between the hops. Hop 0 starts at
  // the seeds. There is at least one destination. A sampler that cannot do this throws InputError.
  virtual Block SampleHop(std::span<const NodeId> destinations, int hop, const BatchKeys& keys,
                          SourceRows rows) const;

  // How each node draws at a hop, if that is all there is to it. A GPU can then do the drawing.
  virtual std::optional<SampleOptions> DrawOf(int /*hop*/, const BatchKeys& /*keys*/) const {
    return std::nullopt;
  }

  // Or how it draws as of the seeds' times, which a GPU can do too.
  virtual const HistoryPlan* history() const { return nullptr; }

  // The nodes that it prefers during an epoch, if any. The pipeline keeps their rows near.
  virtual std::optional<NodeLottery> Favourites(RandomKey /*epoch*/) const { return std::nullopt; }
};

// Which of a node's earlier events are drawn, and how their ages are coded.
struct History {
  bool uniform = false;  // Or the latest.
  double window = 0;     // The greatest age that counts, or 0 for any.
  AgeRange ages;

  double reach() const { return window > 0 ? window : INFINITY; }
};

struct SamplerOptions {
  std::vector<int> fanouts;                      // From the seeds outward, one for each layer.
  bool source_degrees = false;                   // Whether the blocks need them.
  SourceRows input_rows = SourceRows::kPerEdge;  // What the first block needs at least.
  int64_t memory = INT64_MAX;                    // A hop that would not fit is refused.
  std::vector<std::vector<int>> by_type;         // Empty, or for each hop a fan-out by edge type.
  bool by_weight = false;
  double cache_share = 0.01;  // Of the nodes, in each epoch's cache.
  int64_t layer_size = 512;
  bool flat = false;
  bool debias = false;
  bool edge_weights = false;  // Whether the blocks of a node-wise sampler need them.
  bool edge_features = false;
  History history;         // This and the next are for a timed graph.
  bool summaries = false;  // Whether events are coded for a model, or else left as they are.
  WeightUse weight_use = WeightUse::kNone;
};

struct SamplerKind {
  std::string name;
  // The graph must outlive the sampler.
  std::unique_ptr<Sampler> (*make)(const DistGraph& graph, const SamplerOptions& options);
  // Whether it draws nodes for a whole layer, as a sample of GCN's matrix, and takes no fan-outs.
  bool layer_wise = false;
};

// What --sampler chooses from.
std::vector<SamplerKind>& SamplerKinds();

// Throws InputError for one that would ignore the graph's times.
std::unique_ptr<Sampler> SamplerNamed(const std::string& name, const DistGraph& graph,
                                      const SamplerOptions& options);

}  // namespace mqgnn
