#pragma once

#include "python/binding/open_graph.h"
#include "trainer/tasks/task.h"

// This rank's share of the nodes or links that a loader goes through. Each keeps alive what it
// uses.
namespace mqgnn {

using ExampleSet = std::shared_ptr<const Examples>;

// A Task with what it refers to.
struct OpenTask {
  // A collective.
  OpenTask(std::shared_ptr<OpenGraph> open, TrainOptions given)
      : graph(std::move(open)), options(std::move(given)), task(graph->job, options) {}

  std::shared_ptr<OpenGraph> graph;
  TrainOptions options;
  Task task;
};

// The first two are collectives.
ExampleSet NodesOfSplit(const OpenGraph& graph, int node_type, Split split, int64_t batch_size);
ExampleSet LinksOfSplit(const OpenTask& task, Split split, const Metric& metric);

// Of these ordinals, which all ranks give alike. A link is its source and then its target.
ExampleSet ListedNodes(OpenGraph& graph, std::span<const int64_t> ordinals, int64_t batch_size);
ExampleSet ListedLinks(OpenGraph& graph, std::span<const int64_t> ends, int64_t batch_size);

// The same one on every rank, to give a lazy model its shapes: a node of that type, or a link.
ExampleSet FirstExample(const OpenGraph& graph, std::span<const int> node_types);

// Whether the ends of this dataset's links are given target first.
bool LinksRunBackward(const GraphInfo& graph);

}  // namespace mqgnn
