#include "trainer/data/device_sampler.h"

#include "common/base/chunks.h"
#include "common/base/parallel.h"
#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

constexpr int64_t kEdgesOfTask = int64_t{1} << 18;

// The in-edges of some consecutive nodes, as the device keeps them.
struct EdgeLists {
  Array<int64_t> offsets;
  Array<Ordinal> ordinals;
  Array<uint32_t> sources;
};

EdgeLists ListEdges(const DistGraph& graph, Range ids) {
  Neighbors all = graph.Sample(NodesIn(ids), {});
  Array<uint32_t> sources(all.sources.size());
  std::ranges::transform(all.sources, sources.begin(),
                         [](NodeId node) { return static_cast<uint32_t>(node); });
  return {std::move(all.offsets), std::move(all.ordinals), std::move(sources)};
}

}  // namespace

std::optional<int64_t> DeviceSampler::Bytes(const GraphInfo& graph) {
  if (graph.nodes() >= UINT32_MAX) return std::nullopt;
  return 16 * graph.nodes() + 4 * graph.edges();
}

DeviceSampler::DeviceSampler(Stream& stream, const DistGraph& graph, SamplerOptions options)
    : options_(std::move(options)),
      offsets_(stream.device().Allocate<int64_t>(graph.info().nodes() + 1)),
      sources_(stream.device().Allocate<uint32_t>(graph.info().edges())),
      ordinals_(stream.device().Allocate<Ordinal>(graph.info().nodes())) {
  const int64_t nodes = graph.info().nodes();
  const int64_t at_once = CeilDiv(nodes, 1 + (nodes + graph.info().edges()) / kEdgesOfTask);
  int64_t edges = 0;
  const auto list = [&](int64_t at) {
    return ListEdges(graph, {at * at_once, std::min(nodes, (at + 1) * at_once)});
  };
  InTurn(CeilDiv(nodes, at_once), list, [&](int64_t at, EdgeLists some) {
    for (int64_t& offset : some.offsets) offset += edges;
    stream.Copy<int64_t>(some.offsets, offsets_.data() + at * at_once);
    stream.Copy<Ordinal>(some.ordinals, ordinals_.data() + at * at_once);
    stream.Copy<uint32_t>(some.sources, sources_.data() + edges);
    stream.Finish();
    edges += some.sources.size();
  });
}

Block DeviceSampler::SampleBlock(BatchBuffer& buffer, std::span<const NodeId> destinations,
                                 const SampleOptions& options, SourceRows rows) const {
  const auto read = [&](const int64_t* count) { return buffer.Receive<int64_t>({count, 1})[0]; };
  const Hop hop{.graph = {offsets_.data(), sources_.data(), ordinals_.data()},
                .destinations = destinations,
                .fanout = options.fanout,
                .key = options.key,
                .source_degrees = options.source_degrees,
                .hidden_key = options.hidden.key,
                .buckets = options.hidden.buckets,
                .hidden = buffer.Send<int64_t>(options.hidden.hidden).span()};
  Block block = CountEdges(buffer.gpu(), hop);
  const int64_t edges = read(block.offsets.data() + destinations.size());
  if (edges > options.memory / kBytesPerDrawnEdge) {
    throw InputError(
        "the edges of one hop need {} bytes on the GPU, and {} are available to this rank; lower "
        "--batch-size, --fanout or --device-cache",
        FormatCount(edges * kBytesPerDrawnEdge), FormatCount(options.memory));
  }
  Narrow<int32_t>(2 * (std::ssize(destinations) + edges), "the number of rows in a batch");
  DrawEdges(buffer.gpu(), hop, edges, block);
  if (rows == SourceRows::kDistinct) {
    const int64_t distinct = read(Relabel(buffer.gpu(), block));
    block.nodes.Truncate(distinct);
  }
  return block;
}

std::vector<Block> DeviceSampler::Sample(BatchBuffer& buffer, std::span<const NodeId> seeds,
                                         const BatchKeys& keys) const {
  const int hops = static_cast<int>(options_.fanouts.size());
  std::vector<Block> blocks(hops);
  const Array<NodeId> sent = buffer.Send(seeds);
  for (int hop = 0, layer = hops - 1; hop < hops; ++hop, --layer) {
    blocks[layer] = SampleBlock(buffer, hop == 0 ? sent : blocks[layer + 1].nodes,
                                {.fanout = options_.fanouts[hop],
                                 .key = HopKey(keys.step, hop),
                                 .source_degrees = options_.source_degrees,
                                 .memory = options_.memory,
                                 .hidden = keys.hidden},
                                layer == 0 ? options_.input_rows : SourceRows::kDistinct);
    if (hop > 0 && !keys.hidden.hidden.empty())
      AdoptDegrees(buffer.gpu(), blocks[layer], blocks[layer + 1]);
  }
  return blocks;
}

std::vector<LayerEdges> PlanAggregations(Gpu& gpu, std::span<const Block> blocks,
                                         std::span<const LayerShape> shapes, bool training) {
  std::vector<LayerEdges> plans(blocks.size());
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    plans[layer].forward = AggregationMatrix(gpu, blocks[layer], shapes[layer].rule);
    if (training && shapes[layer].learns_sources)
      plans[layer].backward = Transpose(gpu, plans[layer].forward);
  }
  return plans;
}

}  // namespace mqgnn
