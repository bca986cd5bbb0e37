#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/graph/dist_graph.h"
#include "trainer/models/model.h"

namespace mqgnn {

struct InferenceOptions {
  std::vector<int> fanouts;  // From the targets outward. Empty takes all neighbours.
  RandomKey key;             // Only matters with fan-outs.
  int64_t memory = INT64_MAX;
};

// Receives the class scores of the targets at `positions`.
using LogitSink = std::function<void(Range positions, MatrixView<const float> logits)>;

// Computes the model's output for distinct `targets`, one layer at a time, on just the nodes that
// they depend on.
//
// While a layer's rows fit in memory, each is computed once. Past that, destinations are taken in
// groups and their sources in chunks, whose partial sums are added up: lower layers are then partly
// recomputed, but the result is the same. Only the ids of one node's neighbours must fit at once.
void Infer(const DistGraph& graph, const Model& model, std::span<const float> weights,
           std::span<const NodeId> targets, const InferenceOptions& options, const LogitSink& sink);

// One row of logits, read as a choice among classes.
struct Softmax {
  explicit Softmax(std::span<const float> logits);

  double LogProbability(float logit) const { return logit - log_total; }

  int64_t best = 0;      // The first of equals.
  double log_total = 0;  // Not finite if the logits are unusable.
};

}  // namespace mqgnn
