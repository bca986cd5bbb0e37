#pragma once

#include "python/binding/open_graph.h"
#include "trainer/model/task.h"

// This rank's share of the nodes or links that a loader goes through. Each keeps alive what it
// uses.
namespace mqgnn {

using ExampleSet = std::shared_ptr<const Examples>;

// A Task with what it refers to.
struct OpenTask {
  // A collective.
  OpenTask(std::shared_ptr<OpenGraph> open, TrainOptions given)
      : graph(std::move(open)), options(std::move(given)), task(graph->job, options.ForTask()) {}

  std::shared_ptr<OpenGraph> graph;
  TrainOptions options;
  Task task;
};

// The first four are collectives.
ExampleSet NodesOfSplit(const OpenGraph& graph, int node_type, Split split, int64_t batch_size);
ExampleSet EdgesOfSplit(const OpenGraph& graph, Split split, int64_t batch_size);
ExampleSet GraphsOfSplit(const OpenGraph& graph, Split split, int64_t batch_size);
ExampleSet LinksOfSplit(const OpenTask& task, Split split, const Metric& metric);

struct ExampleList {
  std::vector<int64_t> ordinals;
  bool pairs = false;         // Each is then a source and its target.
  std::vector<int64_t> ends;  // For whole graphs: where each one's ordinals end.
  std::vector<double> times;  // One for each. On a timed graph, none means after all events.
  bool own_times = false;     // Or, for nodes, their own.
  // This and the next two are empty, or have a row for each. Pairs without targets are links.
  std::vector<float> targets;
  std::vector<float> features;
  std::vector<int64_t> relations;
  int64_t negatives = 0;  // For each link: pairs of its source and any node of its target's type.
  int64_t batch_size = 1;
  // Whether all ranks give them alike and each gets some. Or this one gets all.
  bool shared = false;
};
ExampleSet Listed(OpenGraph& graph, const ExampleList& list);

}  // namespace mqgnn
