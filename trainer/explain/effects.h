#pragma once

#include <map>

#include "common/graph/edge_data.h"
#include "trainer/explain/surroundings.h"
#include "trainer/model/runner/slopes.h"

// An *effect* is how far something moves a prediction, against a graph with usual inputs: those
// that Surroundings has, and otherwise 0, which is the mean of a standardised column.
namespace mqgnn {

struct EdgeEffect {
  NodeId source{};  // It sends to the other, which is nearer to the example.
  NodeId target{};
  int type = 0;
  double time = kAlways;
  double effect = 0;
};

struct FeatureEffect {
  NodeId node{};
  std::string name;      // Of the column.
  std::string category;  // One of these two may have its value.
  std::optional<double> number;
  double effect = 0;
};

// Keeps the strongest features, and sums up all.
class FeatureEffects {
 public:
  // `graph` must outlive it.
  FeatureEffects(const DistGraph& graph, int64_t most) : graph_(&graph), most_(most) {}

  void Add(FeatureEffect feature);
  std::vector<FeatureEffect> Strongest() const;

  // What edges tell a node of some columns. Add joins it to the node's own of that name.
  std::map<std::pair<NodeId, std::string>, double> of_edges;
  std::map<NodeId, double> by_node;
  std::map<std::pair<int, std::string>, double> by_column;  // Of each type: the sum of their sizes.

 private:
  const DistGraph* graph_;
  int64_t most_;
  std::vector<FeatureEffect> kept_;
};

struct Effects {
  std::vector<EdgeEffect> edges;  // Strongest first. An edge and its reverse are one.
  FeatureEffects features;
  bool sampled = false;  // As in Surroundings.
  int64_t drawn = 0;     // Nodes and edges.
};

struct EffectOptions {
  int steps = 16;
  int64_t most_edges = 50'000;  // As for Surroundings.
  int64_t most_features = 0;
};

// The gradient of what is explained: a number, or the log-odds of the likeliest class or label.
std::vector<float> DirectionOf(const Model& model, std::span<const float> outputs);

// As many as `memory` has room for, up to `preferred`.
int64_t EdgesThatFit(const Model& model, int64_t preferred, int64_t memory);

// On the sum of some examples' outputs, each weighed by `direction`. It runs on the host.
Effects EffectsOn(const DistGraph& graph, const Model& model, std::span<const float> weights,
                  Seeds seeds, std::span<const float> direction, const EffectOptions& options);

// The rest is for that.

// Where the path through a model's input rows starts and ends.
std::array<std::vector<float>, 2> InputEnds(const DistGraph& graph, const Model& model,
                                            std::span<const float> weights,
                                            const Surroundings& around);
void AddNodeEffects(const DistGraph& graph, const Model& model, std::span<const float> weights,
                    const Surroundings& around, std::span<const float> end,
                    std::span<const float> slopes, FeatureEffects& out);
void AddEdgeEffects(const DistGraph& graph, const Model& model, const Surroundings& around,
                    const Slopes& slopes, Effects& out);

}  // namespace mqgnn
