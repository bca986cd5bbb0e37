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

// Appends the rows of a hop that are new, and gives its edges their rows among all.
void AddRows(const DistGraph& graph, Block& hop, Subgraph& out) {
  NodeIndex index(std::min(out.nodes.size() + hop.num_edges(), graph.info().nodes()));
  index.Insert(out.nodes, Array<Row>(out.nodes.size()).span());
  index.Insert(hop.nodes.span().subspan(hop.num_destinations()), hop.sources.span());
  out.nodes = index.TakeNodes();
}

// The same where a row is a node at a time. Seeds may repeat, and each keeps a row of its own.
void AddRowsInTime(Block& hop, Subgraph& out) {
  const int64_t known = out.nodes.size();
  const auto join = [&]<class T>(const Array<T>& rows, const Array<T>& drawn) {
    Array<T> all(known + hop.num_edges());
    std::copy(drawn.begin() + hop.num_destinations(), drawn.end(),
              std::ranges::copy(rows, all.begin()).out);
    return all;
  };
  out.nodes = join(out.nodes, hop.nodes);
  out.times = join(out.times, hop.times);
  const Array<Row> moments = NumberMoments(out.times);
  NodeIndex index(moments.size());
  std::vector<Row> row_of;
  int64_t rows = known;
  for (int64_t at = 0; at < moments.size(); ++at) {
    const int64_t place = Index(index.Insert(KeyAt(out.nodes[at], moments[at])));
    if (place == std::ssize(row_of)) {
      const int64_t row = at < known ? at : rows++;
      row_of.push_back(static_cast<Row>(row));
      out.nodes[row] = out.nodes[at];
      out.times[row] = out.times[at];
    }
    if (at >= known) hop.sources[at - known] = row_of[place];
  }
  out.nodes.Truncate(rows);
  out.times.Truncate(rows);
}

}  // namespace

std::optional<Subgraph> SampleSubgraph(const DistGraph& graph, const Sampler& sampler,
                                       std::span<const int> fanouts, std::span<const NodeId> seeds,
                                       const BatchKeys& keys, std::optional<int64_t> most_edges) {
  Subgraph out{.nodes = Array<NodeId>::CopyOf(seeds),
               .nodes_per_hop = {std::ssize(seeds)},
               .times = Array<double>::CopyOf(keys.times)};
  const bool timed = graph.info().timed();
  BatchKeys own = keys;
  std::vector<Block> hops;
  int64_t edges = 0;
  for (const int fanout : fanouts) {
    const std::span<const NodeId> frontier = out.nodes.span().last(out.nodes_per_hop.back());
    if (most_edges && WouldPass(graph, frontier, fanout, *most_edges - edges)) return std::nullopt;
    if (timed) own.times = out.times.span().last(frontier.size());
    Block& hop = hops.emplace_back(
        sampler.SampleHop(frontier, static_cast<int>(hops.size()), own, SourceRows::kPerEdge));
    const int64_t known = out.nodes.size();
    timed ? AddRowsInTime(hop, out) : AddRows(graph, hop, out);
    out.nodes_per_hop.push_back(out.nodes.size() - known);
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
  out.edge_features = JoinHops(hops, &Block::edge_features);
  out.edge_times = JoinHops(hops, &Block::edge_times);
  out.reversed = JoinHops(hops, &Block::reversed);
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
