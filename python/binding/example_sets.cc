#include "python/binding/example_sets.h"

#include <numeric>

#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

// The ranks take turns, so that each has a part of any run of consecutive items.
std::vector<int64_t> OwnTurns(const Communicator& comm, int64_t total, bool shared) {
  std::vector<int64_t> indices;
  for (int64_t index = shared ? comm.rank() : 0; index < total; index += shared ? comm.size() : 1)
    indices.push_back(index);
  return indices;
}

class WithNegatives final : public Examples {
 public:
  WithNegatives(Labelled links, int64_t negatives, std::span<const NodeId> targets)
      : links_(std::move(links)), negatives_(negatives), targets_(targets.begin(), targets.end()) {}

  Items items() const override { return links_.items(); }

  Seeds Take(const BatchPlan::Step& step) const override {
    Labelled pairs{};
    pairs.pairs = true;
    for (const int64_t item : step.items) {
      const RandomKey key = step.sampling_key.With(-1).With(links_.indices[item]);
      for (int64_t i = 0; i <= negatives_; ++i) {
        pairs.indices.push_back(pairs.size());
        pairs.nodes.push_back(links_.nodes[2 * item]);
        pairs.nodes.push_back(i == 0 ? links_.nodes[2 * item + 1]
                                     : targets_[key.Below(std::ssize(targets_), i)]);
        pairs.targets.push_back(i == 0 ? 1 : 0);
        if (!links_.times.empty()) pairs.times.push_back(links_.times[item]);
        if (!links_.relations.empty()) pairs.relations.push_back(links_.relations[item]);
      }
    }
    pairs.total = step.global_size * (1 + negatives_);
    return pairs.All();
  }

 private:
  Labelled links_;
  int64_t negatives_;
  std::vector<NodeId> targets_;
};

}  // namespace

ExampleSet NodesOfSplit(const OpenGraph& graph, int node_type, Split split, int64_t batch_size) {
  const auto nodes = std::make_shared<Labelled>(OwnLabelledNodes(graph.job, node_type, split));
  nodes->batch_size = batch_size;
  return nodes;
}

ExampleSet EdgesOfSplit(const OpenGraph& graph, Split split, int64_t batch_size) {
  if (graph.job.graph.info().FindEdgeColumn(kLabelColumn) == nullptr)
    throw InputError("the dataset's edges have no labels; partition it with edge_label_column");
  const auto edges = std::make_shared<Labelled>(OwnEdges(graph.job, {split, true, true}));
  edges->batch_size = batch_size;
  return edges;
}

ExampleSet GraphsOfSplit(const OpenGraph& graph, Split split, int64_t batch_size) {
  const auto graphs = std::make_shared<Labelled>(OwnLabelledGraphs(graph.job, split));
  graphs->batch_size = batch_size;
  return graphs;
}

ExampleSet LinksOfSplit(const OpenTask& task, Split split, const Metric& metric) {
  const Seeds seeds = task.task.HeldOut(split, metric);
  Communicator& comm = task.graph->job.comm;
  const std::vector<int64_t> counts = GatherValues(comm, seeds.count);
  const auto links = std::make_shared<Labelled>();
  links->pairs = true;
  links->indices.resize(seeds.count);
  std::iota(links->indices.begin(), links->indices.end(),
            std::reduce(counts.begin(), counts.begin() + comm.rank()));
  links->total = seeds.global_count;
  links->batch_size = task.options.sampling.batch_size;
  for (const SparseMatrix::Entry& end : seeds.readout.entries)
    links->nodes.push_back(seeds.nodes[Index(end.column)]);
  for (int64_t end = 0; end < seeds.pairs.size(); end += 2)
    links->times.push_back(seeds.times[Index(seeds.pairs[end])]);
  for (const SparseMatrix::Entry& relation : seeds.relations.entries)
    links->relations.push_back(relation.column);
  links->targets.assign(seeds.targets.begin(), seeds.targets.end());
  return links;
}

ExampleSet Listed(OpenGraph& graph, const ExampleList& list) {
  const GraphInfo& info = graph.job.graph.info();
  const std::vector<NodeId> all = graph.Find(list.ordinals);
  const int64_t each = list.pairs ? 2 : 1;
  Labelled own{};
  own.pairs = list.pairs;
  own.total = list.ends.empty() ? std::ssize(all) / each : std::ssize(list.ends);
  own.batch_size = list.batch_size;
  own.indices = OwnTurns(graph.job.comm, own.total, list.shared);
  if (!list.ends.empty()) own.offsets = {0};
  for (const int64_t index : own.indices) {
    const auto take = [&]<class T>(const auto& rows, std::vector<T>& to) {
      const int64_t width = std::ssize(rows) / own.total;
      for (int64_t at = 0; at < width; ++at) to.push_back(static_cast<T>(rows[index * width + at]));
    };
    if (list.ends.empty()) {
      take(all, own.nodes);
    } else {
      for (int64_t at = index > 0 ? list.ends[index - 1] : 0; at < list.ends[index]; ++at)
        own.nodes.push_back(all.at(at));
      own.offsets.push_back(std::ssize(own.nodes));
    }
    take(list.targets, own.targets);
    take(list.features, own.features);
    take(list.relations, own.relations);
    if (list.pairs && list.targets.empty()) own.targets.push_back(1);
    if (info.timed())
      own.times.push_back(list.times.empty() ? AfterAllEvents(info) : list.times.at(index));
  }
  if (list.own_times && list.times.empty() && !own.times.empty())
    TakeOwnTimes(graph.job.graph, graph.job.graph.TypeOf(all[0]), own.nodes, own.times);
  if (list.negatives == 0) return std::make_shared<Labelled>(std::move(own));
  const Range targets = OrdinalsOfType(info, graph.job.graph.TypeOf(all.at(1)));
  return std::make_shared<WithNegatives>(std::move(own), list.negatives,
                                         Within(graph.by_ordinal(), targets));
}

}  // namespace mqgnn
