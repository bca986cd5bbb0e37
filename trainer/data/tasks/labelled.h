#pragma once

#include "trainer/data/examples.h"
#include "trainer/job/job.h"

namespace mqgnn {

// Nodes, edges or whole graphs, each with its label.
class Labelled final : public Examples {
 public:
  Items items() const override { return {indices, total, batch_size}; }
  Seeds Take(const BatchPlan::Step& step) const override;
  Seeds All() const;
  int64_t bytes() const override {
    return Examples::bytes() + (pairs ? 8 * size() : 0) + 8 * std::ssize(times) +
           4 * std::ssize(features);
  }

  void TakeLabels(const Column& column, std::span<const std::byte> rows);  // As it stores them.

  int64_t size() const { return std::ssize(indices); }

  std::vector<int64_t> indices;  // Of each among the `total` of all ranks.
  int64_t total = 0;
  int64_t batch_size = 1;
  std::vector<NodeId> nodes;
  std::vector<int64_t> offsets;  // For graphs: where each one's nodes start, and one more.
  bool mean_pool = true;
  std::vector<int64_t> labels;  // This and the next are as in Seeds.
  std::vector<float> targets;
  bool pairs = false;           // Whether each has two of the nodes.
  std::vector<double> times;    // On a timed graph: one for each.
  std::vector<float> features;  // As in Seeds.
  std::vector<Row> relations;   // Of pairs, if they have any.
};

// Replaces the moment at which each node is asked about by its own time, or else by the one that
// all its edges before that moment have. Returns false if some node has neither.
bool TakeOwnTimes(const DistGraph& graph, int node_type, std::span<const NodeId> nodes,
                  std::span<double> times);

// Both are collectives, which give this rank's share of a split.
Labelled OwnLabelledNodes(const Job& job, int node_type, Split split);
Labelled OwnLabelledGraphs(const Job& job, Split split);

// This rank's share of all graphs, without labels, and the id of each. `indices` follow the input.
struct Graphs {
  Labelled members;
  std::vector<std::string> ids;
};
Graphs OwnGraphs(const Job& job);

}  // namespace mqgnn
