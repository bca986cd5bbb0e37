#include "python/binding/edge_lists.h"

#include <numeric>

#include "common/base/chunks.h"
#include "common/graph/mapped_part.h"
#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

struct ListedArrays {
  Array<Ordinal> ordinals;
  Array<int64_t> offsets;
  Array<uint32_t> slots;
  Array<uint16_t> types;
  Array<double> times;
  Array<float> weights;
};

void RequireEnds(std::span<const int64_t> ends, int64_t nodes) {
  for (const int64_t end : ends) {
    if (end < 0 || end >= nodes) throw InputError("an edge has the node {}, among {}", end, nodes);
  }
}

// A target's edges stay in the order of the list, unless they have times.
EdgeNumbers SortByTarget(const EdgeList& list, int64_t targets) {
  EdgeNumbers numbers{Array<int64_t>(targets + 1, 0), Array<int64_t>(std::ssize(list.targets))};
  auto& [starts, listed] = numbers;
  for (const int64_t target : list.targets) ++starts[target];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int64_t edge = listed.size(); edge-- > 0;) listed[--starts[list.targets[edge]]] = edge;
  std::vector<std::pair<double, int64_t>> own;
  for (int64_t target = 0; !list.times.empty() && target < targets; ++target) {
    const std::span edges(listed.data() + starts[target], listed.data() + starts[target + 1]);
    own.clear();
    for (const int64_t edge : edges) own.emplace_back(list.times[edge], edge);
    std::ranges::sort(own);
    std::ranges::transform(own, edges.begin(), &std::pair<double, int64_t>::second);
  }
  return numbers;
}

GraphInfo InfoOf(std::span<const int64_t> nodes, std::span<const EdgeList> lists) {
  GraphInfo info{.directed = true, .parts = {{.nodes = std::reduce(nodes.begin(), nodes.end())}}};
  info.parts[0].nodes_by_type.assign(nodes.begin(), nodes.end());
  for (size_t type = 0; type < nodes.size(); ++type) info.node_types.push_back(Format("{}", type));
  for (const EdgeList& list : lists) {
    info.edge_types.push_back({"", list.source_type, list.target_type, true});
    info.parts[0].edges += std::ssize(list.sources);
    info.weighted |= !list.weights.empty();
    if (!list.times.empty()) info.edge_columns = {{std::string(kTimeColumn), DType::Of<double>()}};
  }
  return info;
}

// A node's edges lie by type.
void FillEdges(const GraphInfo& info, std::span<const EdgeList> lists,
               std::span<const EdgeNumbers> numbers, ListedArrays& out) {
  const auto each_target = [&](auto visit) {
    for (size_t type = 0; type < lists.size(); ++type) {
      const Range targets = OrdinalsOfType(info, lists[type].target_type);
      const auto& [starts, listed] = numbers[type];
      for (int64_t at = 0; at < targets.size(); ++at)
        visit(type, targets.begin + at, Within(listed, {starts[at], starts[at + 1]}));
    }
  };
  each_target([&](size_t, int64_t node, auto edges) { out.offsets[node + 1] += edges.size(); });
  std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());
  Array<int64_t> next = Array<int64_t>::CopyOf(out.offsets);
  std::vector<int64_t> first_sources;
  for (const EdgeList& list : lists)
    first_sources.push_back(OrdinalsOfType(info, list.source_type).begin);
  each_target([&](size_t type, int64_t node, auto edges) {
    const EdgeList& list = lists[type];
    for (const int64_t edge : edges) {
      const int64_t to = next[node]++;
      out.slots[to] = static_cast<uint32_t>(first_sources[type] + list.sources[edge]);
      if (!out.types.empty()) out.types[to] = static_cast<uint16_t>(type);
      if (!out.times.empty()) out.times[to] = list.times.empty() ? kAlways : list.times[edge];
      if (!out.weights.empty()) out.weights[to] = list.weights.empty() ? 1 : list.weights[edge];
    }
  });
}

}  // namespace

ListedGraph ListedGraph::Of(std::span<const int64_t> nodes, std::span<const EdgeList> lists) {
  const GraphInfo info = InfoOf(nodes, lists);
  const int64_t count = Narrow<uint32_t>(info.nodes(), "the number of nodes of a graph in memory");
  Narrow<uint16_t>(std::ssize(lists), "the number of edge types");
  std::vector<EdgeNumbers> numbers;
  for (const EdgeList& list : lists) {
    RequireEnds(list.sources, nodes[list.source_type]);
    RequireEnds(list.targets, nodes[list.target_type]);
    numbers.push_back(SortByTarget(list, nodes[list.target_type]));
  }
  const int64_t edges = info.edges();
  const auto arrays = std::make_shared<ListedArrays>(
      Array<Ordinal>(count), Array<int64_t>(count + 1, 0), Array<uint32_t>(edges),
      Array<uint16_t>(lists.size() > 1 ? edges : 0), Array<double>(info.timed() ? edges : 0),
      Array<float>(info.weighted ? edges : 0));
  for (int64_t node = 0; node < count; ++node) arrays->ordinals[node] = Ordinal{node};
  FillEdges(info, lists, numbers, *arrays);
  StoredPart part{.ids = {0, count},
                  .ordinals = arrays->ordinals,
                  .offsets = arrays->offsets,
                  .slots = arrays->slots.data(),
                  .edge_types = arrays->types,
                  .edge_weights = arrays->weights,
                  .owner = arrays};
  if (info.timed())
    part.edge_columns[std::string(kTimeColumn)] = {arrays->times.ShareBytes().data(), 8};
  return {{info, {std::make_shared<MappedPart>(info, std::vector{part})}}, std::move(numbers)};
}

EdgeNumbers NumberEdges(const DistGraph& graph, std::span<const NodeId> by_ordinal, int type) {
  const Range targets = OrdinalsOfType(graph.info(), EdgeTypesOf(graph.info())[type].target);
  EdgeNumbers numbers{Array<int64_t>(targets.size() + 1, 0)};
  for (int64_t* next = numbers.starts.data(); const Range some : Chunks(targets, 1 << 18)) {
    std::vector<EdgeQuery> queries;
    for (const NodeId node : Within(by_ordinal, some)) queries.push_back({node, 0, type});
    for (const EdgeAnswer& answer : graph.Ask(queries).answers) {
      next[1] = next[0] + answer.edges;
      ++next;
    }
  }
  return numbers;
}

}  // namespace mqgnn
