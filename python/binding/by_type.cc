#include "python/binding/by_type.h"

#include <numeric>

#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

// Where each of some items goes among those of its type, and how many each type has in each hop.
struct Dealt {
  Dealt(std::span<const uint16_t> types, size_t kinds, std::span<const int64_t> per_hop)
      : places(std::ssize(types)), counts(kinds), hops(kinds) {
    int64_t at = 0;
    const auto deal = [&](int64_t end) {
      while (at < end) {  // Items of one type come in runs.
        const uint16_t type = types[at];
        int64_t next = counts[type];
        for (; at < end && types[at] == type; ++at) places[at] = static_cast<int32_t>(next++);
        counts[type] = next;
      }
    };
    for (const int64_t size : per_hop) {
      const std::vector<int64_t> before = counts;
      deal(at + size);
      for (size_t type = 0; type < kinds; ++type) hops[type].push_back(counts[type] - before[type]);
    }
    deal(places.size());
  }

  Array<int32_t> places;
  std::vector<int64_t> counts;
  std::vector<std::vector<int64_t>> hops;
};

// Returns each row's place within its type.
Array<int32_t> DealNodes(const GraphInfo& graph, const Subgraph& whole,
                         std::span<const int64_t> ordinals,
                         std::vector<SubgraphByType::Nodes>& out) {
  std::vector<int64_t> starts(out.size());
  Array<uint16_t> types(std::ssize(ordinals), 0);
  for (size_t type = 1; type < out.size(); ++type) {
    const int64_t start = starts[type] = OrdinalsOfType(graph, static_cast<int>(type)).begin;
    for (int64_t row = 0; row < types.size(); ++row) types[row] += ordinals[row] >= start ? 1 : 0;
  }
  Dealt dealt(types, out.size(), whole.nodes_per_hop);
  for (size_t type = 0; type < out.size(); ++type) {
    out[type] = {Array<int64_t>(dealt.counts[type]),
                 Array<int64_t>(whole.trees.empty() ? 0 : dealt.counts[type]), dealt.hops[type]};
  }
  for (int64_t row = 0; row < types.size(); ++row) {
    SubgraphByType::Nodes& own = out[types[row]];
    own.numbers[dealt.places[row]] = ordinals[row] - starts[types[row]];
    if (!whole.trees.empty()) own.trees[dealt.places[row]] = whole.trees[row];
  }
  return std::move(dealt.places);
}

// It leaves their places as their numbers.
void DealEdges(const Subgraph& whole, std::span<const int32_t> rows,
               std::vector<SubgraphByType::Edges>& out) {
  const int64_t count = whole.places.size();
  const int64_t bytes = count == 0 ? 0 : whole.edge_data.size() / count;
  const Array<uint16_t> types =
      whole.types.empty() ? Array<uint16_t>(count, 0) : whole.types.Share();
  const Dealt dealt(types, out.size(), whole.edges_per_hop);
  for (size_t type = 0; type < out.size(); ++type) {
    const int64_t own = dealt.counts[type];
    out[type] = {Array<int64_t>(2 * own), Array<int64_t>(own), Array<std::byte>(own * bytes),
                 Array<float>(whole.weights.empty() ? 0 : own), dealt.hops[type]};
  }
  for (int64_t edge = 0; edge < count; ++edge) {
    SubgraphByType::Edges& own = out[types[edge]];
    const int64_t to = dealt.places[edge];
    if (!rows.empty() && edge + 32 < count) __builtin_prefetch(&rows[whole.edges[edge + 32]]);
    own.ends[to] = rows.empty() ? whole.edges[edge] : rows[whole.edges[edge]];
    own.ends[own.numbers.size() + to] =
        rows.empty() ? whole.edges[count + edge] : rows[whole.edges[count + edge]];
    own.numbers[to] = whole.places[edge];
    if (!own.weights.empty()) own.weights[to] = whole.weights[edge];
    if (bytes > 0) std::copy_n(&whole.edge_data[edge * bytes], bytes, &own.data[to * bytes]);
  }
}

// Loops that do nothing but read let the processor wait for many lines at once.
void NumberByPlaces(const EdgeNumbers& all, std::span<const int64_t> targets,
                    SubgraphByType::Edges& edges) {
  constexpr int64_t kAhead = 48;
  const int64_t count = edges.numbers.size();
  const int64_t* rows = edges.ends.data() + count;
  int64_t* numbers = edges.numbers.data();
  for (int64_t edge = 0; edge < count; ++edge) {
    __builtin_prefetch(&all.starts[targets[rows[std::min(edge + 2 * kAhead, count - 1)]]]);
    numbers[edge] += all.starts[targets[rows[edge]]];
  }
  for (int64_t edge = 0; !all.listed.empty() && edge < count; ++edge) {
    __builtin_prefetch(&all.listed[numbers[std::min(edge + kAhead, count - 1)]]);
    numbers[edge] = all.listed[numbers[edge]];
  }
}

}  // namespace

SubgraphByType::SubgraphByType(const GraphInfo& graph, std::span<const EdgeNumbers> numbers,
                               const Subgraph& whole, const Array<std::byte>& ordinals)
    : nodes(CountNodeTypes(graph)), edges(numbers.size()) {
  Array<std::byte> shared = ordinals.Share();
  Array<int64_t> all(shared.owner(),
                     {reinterpret_cast<int64_t*>(shared.data()), shared.size() / sizeof(int64_t)});
  Array<int32_t> rows;
  if (nodes.size() == 1) {
    nodes[0] = {std::move(all), whole.trees.Share(), whole.nodes_per_hop};
  } else {
    rows = DealNodes(graph, whole, all, nodes);
  }
  if (nodes.size() == 1 && edges.size() == 1) {
    edges[0] = {whole.edges.Share(), Array<int64_t>(whole.places.size()), whole.edge_data.Share(),
                whole.weights.Share(), whole.edges_per_hop};
    std::ranges::copy(whole.places, edges[0].numbers.begin());
  } else {
    DealEdges(whole, rows, edges);
  }
  const std::vector<EdgeType> types = EdgeTypesOf(graph);
  for (size_t type = 0; type < edges.size(); ++type)
    NumberByPlaces(numbers[type], nodes[types[type].target].numbers, edges[type]);
}

}  // namespace mqgnn
