#include "python/binding/example_sets.h"

#include <numeric>

#include "common/graph/held_out_links.h"

namespace mqgnn {
namespace {

// Links that are known beforehand, with their ends in the order in which Links gives them.
class KnownLinks final : public Examples {
 public:
  Items items() const override { return {indices, total, batch_size}; }

  Seeds Take(const BatchPlan::Step& step) const override {
    std::vector<NodeId> taken;
    std::vector<float> wanted;
    for (const int64_t item : step.items) {
      taken.insert(taken.end(), {ends[2 * item], ends[2 * item + 1]});
      wanted.push_back(targets.empty() ? 1 : targets[item]);
    }
    Seeds seeds = SeedsOfPairs(taken);
    seeds.targets = Array<float>::CopyOf(wanted);
    seeds.global_count = step.global_size;
    return seeds;
  }

  std::vector<int64_t> indices;
  int64_t total = 0;
  int64_t batch_size = 1;
  std::vector<NodeId> ends;
  std::vector<float> targets;
};

// The ranks take turns, so that each has a part of any run of consecutive items.
std::vector<int64_t> OwnTurns(const Communicator& comm, int64_t total, bool shared) {
  std::vector<int64_t> indices;
  for (int64_t index = shared ? comm.rank() : 0; index < total; index += shared ? comm.size() : 1)
    indices.push_back(index);
  return indices;
}

}  // namespace

bool LinksRunBackward(const GraphInfo& graph) {
  return graph.FindColumn(kLinkColumns[Index(Split::kTest)]) != nullptr && LinkType(graph).directed;
}

ExampleSet NodesOfSplit(const OpenGraph& graph, int node_type, Split split, int64_t batch_size) {
  const auto nodes = std::make_shared<Labelled>(OwnLabelledNodes(graph.job, node_type, split));
  nodes->batch_size = batch_size;
  return nodes;
}

ExampleSet LinksOfSplit(const OpenTask& task, Split split, const Metric& metric) {
  const Seeds seeds = task.task.HeldOut(split, metric);
  Communicator& comm = task.graph->job.comm;
  const std::vector<int64_t> counts = GatherValues(comm, seeds.count);
  const auto links = std::make_shared<KnownLinks>();
  links->indices.resize(seeds.count);
  std::iota(links->indices.begin(), links->indices.end(),
            std::reduce(counts.begin(), counts.begin() + comm.rank()));
  links->total = seeds.global_count;
  links->batch_size = task.options.sampling.batch_size;
  for (const SparseMatrix::Entry& end : seeds.readout.entries)
    links->ends.push_back(seeds.nodes[Index(end.column)]);
  links->targets.assign(seeds.targets.begin(), seeds.targets.end());
  return links;
}

ExampleSet ListedNodes(OpenGraph& graph, std::span<const int64_t> ordinals, int64_t batch_size,
                       bool shared) {
  const std::vector<NodeId> all = graph.Find(ordinals);
  const auto nodes = std::make_shared<Labelled>();
  nodes->total = std::ssize(all);
  nodes->batch_size = batch_size;
  nodes->indices = OwnTurns(graph.job.comm, nodes->total, shared);
  for (const int64_t index : nodes->indices) nodes->nodes.push_back(all[index]);
  return nodes;
}

ExampleSet ListedLinks(OpenGraph& graph, std::span<const int64_t> ends, int64_t batch_size,
                       bool shared) {
  const std::vector<NodeId> all = graph.Find(ends);
  const int first = LinksRunBackward(graph.job.graph.info()) ? 1 : 0;
  const auto links = std::make_shared<KnownLinks>();
  links->total = std::ssize(all) / 2;
  links->batch_size = batch_size;
  links->indices = OwnTurns(graph.job.comm, links->total, shared);
  for (const int64_t index : links->indices)
    links->ends.insert(links->ends.end(), {all[2 * index + first], all[2 * index + 1 - first]});
  return links;
}

}  // namespace mqgnn
