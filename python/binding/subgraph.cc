#include "python/binding/subgraph.h"

#include "common/graph/node_index.h"
#include "common/graph/scan.h"

namespace mqgnn {
namespace {

// The hops are in `buffer`, if there is one.
template <class T>
Array<T> JoinHops(const std::vector<Block>& hops, Array<T> Block::* member,
                  BatchBuffer* buffer = nullptr) {
  int64_t size = 0;
  for (const Block& hop : hops) size += (hop.*member).size();
  Array<T> all(size);
  for (T* next = all.data(); const Block& hop : hops) {
    const std::span<const T> own = hop.*member;
    next =
        std::ranges::copy(buffer != nullptr && !own.empty() ? buffer->Receive(own) : own, next).out;
  }
  return all;
}

bool WouldPass(const DistGraph& graph, std::span<const NodeId> frontier, int fanout, int64_t most) {
  return CountEdges(graph, frontier, fanout < 0 ? INT64_MAX : fanout) > most;
}

}  // namespace

std::optional<Subgraph> SampleSubgraph(const DistGraph& graph, const Sampler& sampler,
                                       std::span<const int> fanouts, std::span<const NodeId> seeds,
                                       const BatchKeys& keys, std::optional<int64_t> most_edges) {
  Subgraph out{.nodes = Array<NodeId>::CopyOf(seeds), .nodes_per_hop = {std::ssize(seeds)}};
  std::vector<Block> hops;
  int64_t edges = 0;
  for (const int fanout : fanouts) {
    const std::span<const NodeId> frontier = out.nodes.span().last(out.nodes_per_hop.back());
    if (most_edges && WouldPass(graph, frontier, fanout, *most_edges - edges)) return std::nullopt;
    Block& hop = hops.emplace_back(
        sampler.SampleHop(frontier, static_cast<int>(hops.size()), keys, SourceRows::kPerEdge));
    NodeIndex index(std::min(out.nodes.size() + hop.num_edges(), graph.info().nodes()));
    index.Insert(out.nodes, Array<Row>(out.nodes.size()).span());
    index.Insert(hop.nodes.span().subspan(frontier.size()), hop.sources.span());
    out.nodes_per_hop.push_back(std::ssize(index.nodes()) - out.nodes.size());
    out.nodes = index.TakeNodes();
    out.edges_per_hop.push_back(hop.num_edges());
    out.remote_bytes += hop.remote_bytes;
    edges += hop.num_edges();
  }
  out.edges = Array<int64_t>(2 * edges);
  int64_t* source = out.edges.data();
  for (int64_t target = 0; const Block& hop : hops) {
    for (int64_t d = 0; d < hop.num_destinations(); ++d, ++target) {
      for (int64_t e = hop.offsets[d]; e < hop.offsets[d + 1]; ++e, ++source) {
        source[0] = Index(hop.sources[e]);
        source[edges] = target;
      }
    }
  }
  out.types = JoinHops(hops, &Block::types);
  out.weights = JoinHops(hops, &Block::edge_weights);
  return out;
}

std::optional<Subgraph> SampleSubgraph(BatchBuffer& buffer, GraphEdges edges,
                                       const DistGraph& graph, const Sampler& sampler,
                                       std::span<const int> fanouts, std::span<const NodeId> seeds,
                                       const BatchKeys& keys, std::optional<int64_t> most_edges) {
  Subgraph out{.nodes_per_hop = {std::ssize(seeds)}, .on_gpu = true};
  Array<NodeId> nodes = buffer.Send(seeds);
  std::vector<Block> hops;
  int64_t count = 0;
  for (const int fanout : fanouts) {
    const std::span<const NodeId> frontier = nodes.span().last(out.nodes_per_hop.back());
    if (most_edges && WouldPass(graph, buffer.Receive(frontier), fanout, *most_edges - count))
      return std::nullopt;
    const SampleOptions options = sampler.DrawOf(static_cast<int>(hops.size()), keys).value();
    Block& hop =
        hops.emplace_back(SampleBlock(buffer, edges, frontier, options, SourceRows::kPerEdge));
    const int64_t known = nodes.size();
    Array<NodeId> all = buffer.Take<NodeId>(known + hop.num_edges());
    buffer.queue().Copy<NodeId>(nodes, all.data());
    buffer.queue().Copy<NodeId>(hop.nodes.span().subspan(frontier.size()), all.data() + known);
    nodes = Relabel(buffer, all, known, hop.sources.data());
    out.nodes_per_hop.push_back(nodes.size() - known);
    out.edges_per_hop.push_back(hop.num_edges());
    count += hop.num_edges();
  }
  out.edges = buffer.Take<int64_t>(2 * count);
  int64_t* sources = out.edges.data();
  for (int64_t target = 0; const Block& hop : hops) {
    ListEnds(buffer, hop, target, sources, sources + count);
    target += hop.num_destinations();
    sources += hop.num_edges();
  }
  out.nodes = Array<NodeId>::CopyOf(buffer.Receive<NodeId>(nodes));
  out.types = JoinHops(hops, &Block::types, &buffer);
  out.weights = JoinHops(hops, &Block::edge_weights, &buffer);
  return out;
}

}  // namespace mqgnn
