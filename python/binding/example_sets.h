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

// The first two are collectives.
ExampleSet NodesOfSplit(const OpenGraph& graph, int node_type, Split split, int64_t batch_size);
ExampleSet LinksOfSplit(const OpenTask& task, Split split, const Metric& metric);

// Of these ordinals; a link is its source and then its target. If they are `shared`, all ranks give
// them alike and each gets some. Otherwise this rank gets all.
ExampleSet ListedNodes(OpenGraph& graph, std::span<const int64_t> ordinals, int64_t batch_size,
                       bool shared);
ExampleSet ListedLinks(OpenGraph& graph, std::span<const int64_t> ends, int64_t batch_size,
                       bool shared);

// Whether the ends of this dataset's links are given target first.
bool LinksRunBackward(const GraphInfo& graph);

}  // namespace mqgnn
