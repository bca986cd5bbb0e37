#include "trainer/data/device_sampler.h"

#include "common/base/chunks.h"
#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

constexpr int64_t kEdgesAtOnce = int64_t{1} << 22;

}  // namespace

std::optional<int64_t> DeviceSampler::Bytes(const GraphInfo& graph) {
  if (graph.nodes() >= UINT32_MAX) return std::nullopt;
  return 16 * graph.nodes() + 4 * graph.edges();
}

DeviceSampler::DeviceSampler(Stream& stream, const DistGraph& graph, std::vector<int> fanouts,
                             bool source_degrees, int64_t memory)
    : fanouts_(std::move(fanouts)),
      source_degrees_(source_degrees),
      memory_(memory),
      offsets_(stream.device().Allocate<int64_t>(graph.info().nodes() + 1)),
      sources_(stream.device().Allocate<uint32_t>(graph.info().edges())),
      ordinals_(stream.device().Allocate<Ordinal>(graph.info().nodes())) {
  const int64_t nodes = graph.info().nodes();
  const int64_t at_once = CeilDiv(nodes, 1 + (nodes + graph.info().edges()) / kEdgesAtOnce);
  for (int64_t edges = 0; const Range ids : Chunks(nodes, at_once)) {
    Neighbors all = graph.Sample(NodesIn(ids), {});
    for (int64_t& offset : all.offsets) offset += edges;
    Array<uint32_t> sources(all.sources.size());
    std::ranges::transform(all.sources, sources.begin(),
                           [](NodeId node) { return static_cast<uint32_t>(node); });
    stream.Copy<int64_t>(all.offsets, offsets_.data() + ids.begin);
    stream.Copy<Ordinal>(all.ordinals, ordinals_.data() + ids.begin);
    stream.Copy<uint32_t>(sources, sources_.data() + edges);
    stream.Finish();
    edges += sources.size();
  }
}

std::vector<Block> DeviceSampler::Sample(BatchBuffer& buffer, std::span<const NodeId> seeds,
                                         RandomKey key) const {
  const auto read = [&](const int64_t* count) { return buffer.Receive<int64_t>({count, 1})[0]; };
  const int hops = static_cast<int>(fanouts_.size());
  std::vector<Block> blocks(hops);
  const Array<NodeId> sent = buffer.Send(seeds);
  std::span<const NodeId> frontier = sent;
  for (int index = 0; index < hops; ++index) {
    const Hop hop{.graph = {offsets_.data(), sources_.data(), ordinals_.data()},
                  .destinations = frontier,
                  .fanout = fanouts_[index],
                  .key = HopKey(key, index),
                  .source_degrees = source_degrees_};
    Block& block = blocks[hops - 1 - index] = CountEdges(buffer.gpu(), hop);
    const int64_t edges = read(block.offsets.data() + frontier.size());
    if (edges > memory_ / kBytesPerDrawnEdge) {
      throw InputError(
          "the edges of one hop need {} bytes on the GPU, and {} are available to this rank; lower "
          "--batch-size, --fanout or --device-cache",
          FormatCount(edges * kBytesPerDrawnEdge), FormatCount(memory_));
    }
    Narrow<int32_t>(2 * (std::ssize(frontier) + edges), "the number of rows in a batch");
    DrawEdges(buffer.gpu(), hop, edges, block);
    if (index + 1 < hops) {
      const int64_t distinct = read(Relabel(buffer.gpu(), block));
      block.nodes.Truncate(distinct);
    }
    frontier = block.nodes;
  }
  return blocks;
}

}  // namespace mqgnn
