#pragma once

#include <map>
#include <optional>

#include "common/sampling/sampler.h"
#include "python/binding/by_type.h"
#include "python/binding/example_sets.h"
#include "python/binding/layer_graph.h"
#include "python/binding/placed_subgraph.h"
#include "python/binding/subgraph.h"

namespace mqgnn {

// An array of a script's, with a row for each node or edge of one type. The script keeps it until
// its streams have stopped, as none of our threads may take the GIL to let go of it.
struct LentRows {
  bool of_edges = false;
  int type = 0;
  const std::byte* data = nullptr;
  int64_t count = 0;
  int64_t row_bytes = 0;
};

// What a model is to get.
struct BatchForm {
  bool blocks = false;  // One for each layer, or else one subgraph.
  // If our own layers of this rule take the blocks, their matrices are laid out beforehand.
  std::optional<AggregationRule> rule;
  // The first of those layers reads the features where they are. Only the seeds have columns then.
  bool in_place = false;
  bool source_degrees = false;
  bool edge_weights = false;
  std::vector<std::string> columns;       // Of all nodes.
  std::vector<std::string> seed_columns;  // Of the seeds only.
  ScriptGpu* gpu = nullptr;               // If set, it gets the features and the edges.
  std::optional<PlacedRules> placed;  // In place of the sampler. The subgraph then comes by type,
  std::vector<LentRows> lent;         // with its rows of these.
};

// One rank's share of a step, for a model in Python.
struct Delivery {
  std::shared_ptr<const OpenGraph> graph;  // For rows that are read in place.
  Array<int64_t> examples;                 // Their indices.
  Array<int64_t> links;      // Among the seeds: the rows of all sources, and then of all targets.
  Array<int64_t> relations;  // Of those links, if they have any.
  Array<int64_t> members;    // For whole graphs: where each one's seeds start, and one more.
  Array<int64_t> labels;     // This and the next five as in Seeds.
  Array<float> own_features;
  Array<float> targets;
  Array<float> shifts;
  int64_t count = 0;
  int64_t global_count = 0;
  int64_t seeds = 0;
  std::optional<NodeLottery> favourites;  // Those of the sampler.
  Subgraph subgraph;
  std::vector<std::shared_ptr<LayerGraph>> layers;  // Input layer first.
  Array<NodeId> nodes;  // Of a block that a GPU drew, as far as the host needs them.
  Inputs in_place;
  // For a GPU: what holds its arrays, and the rows of each column of features.
  std::shared_ptr<SharedBuffer> buffer;
  std::map<std::string, Inputs> features;
  Rows ordinals;
  std::map<std::string, Rows> columns;  // Each of the nodes of its type, in the batch's order.
  int64_t bytes = 0;
  Traffic traffic;
  SubgraphByType by_type;
  std::vector<Array<std::byte>> lent;
};

// The two preparing stages, for a model in Python. Safe to call from many threads.
class Feed {
 public:
  Feed(std::shared_ptr<OpenGraph> graph, const TrainOptions& options, BatchForm form);

  OpenGraph& graph() const { return *graph_; }
  const SamplingOptions& sampling() const { return sampling_; }
  const LoadingOptions& loading() const { return loading_; }

  // Nothing if the batch would have over `most_edges`.
  std::optional<Delivery> Sample(const Examples& examples, const BatchPlan::Step& step,
                                 std::optional<int64_t> most_edges = std::nullopt) const;
  void Gather(Delivery& out) const;

  // A collective: unless the graph has been given them, fills its caches for these steps.
  void FillCache(const Examples& examples, Range steps) const;

  void FreeIdleBuffers() const;

 private:
  // With `buffer`, on its GPU if that has the edges.
  std::optional<Delivery> Draw(const Examples& examples, const BatchPlan::Step& step,
                               std::optional<int64_t> most_edges,
                               const std::shared_ptr<SharedBuffer>& buffer) const;
  void LoadInPlace(Delivery& out) const;
  Inputs LoadForGpu(Delivery& out, std::span<const NodeId> nodes, const Column& column) const;
  void ReadColumns(Delivery& out) const;
  void SortByType(Delivery& out) const;

  std::shared_ptr<OpenGraph> graph_;
  SamplingOptions sampling_;
  LoadingOptions loading_;
  BatchForm form_;
  std::unique_ptr<Sampler> sampler_;
  OpenGraph::OnGpu* device_;
  std::shared_ptr<BatchBuffers> buffers_;
  RowSource rows_;
};

}  // namespace mqgnn
