#include "trainer/parallel/strategies/split/split_sampler.h"

#include <cstring>

#include "common/graph/node_index.h"

namespace mqgnn {
namespace {

// A collective. A degree that counted a hidden edge would give it away, and only a source's owner
// has seen which of its edges are hidden.
void TakeDegreesFromBelow(Communicator& comm, const Routes& routes, const Block& below,
                          Block& block) {
  const int64_t own = below.num_destinations();
  const Rows halo{FetchHalo(comm, routes.crossing, sizeof(uint32_t),
                            [&](int64_t row) { return &below.degrees[row]; })};
  for (int64_t e = 0; e < block.source_degrees.size(); ++e) {
    const int64_t row = Index(routes.rows[0][Index(block.sources[e])]);
    block.source_degrees[e] = row < own ? below.degrees[row] : halo.As<uint32_t>()[row - own];
  }
}

}  // namespace

std::shared_ptr<StepPlan> SplitSampler::Sample(Communicator& comm, std::span<const NodeId> seeds,
                                               const BatchKeys& keys) const {
  const ModelSpec& spec = model.spec();
  const auto plan = std::make_shared<StepPlan>();
  Array<NodeId>& frontier = plan->input_nodes;
  RouteOptions routing{.comm = spec.head == Head::kNone ? nullptr : &comm,
                       .owners = &owners,
                       .number = [&](std::span<const NodeId> nodes, std::span<Row> rows) {
                         NodeIndex index(std::min(std::ssize(nodes), owners.rows(comm.rank())));
                         index.Insert(nodes, rows);
                         frontier = index.TakeNodes();
                         return frontier.size();
                       }};
  plan->top = PlanTop(seeds, routing, true);

  routing.comm = &comm;
  // Routing makes the sources distinct, so a layer that reads them in place can skip that.
  const SourceRows rows = model.shapes()[0].fused() ? SourceRows::kPerEdge : SourceRows::kDistinct;
  std::vector<Block> blocks(spec.layers);
  std::vector<Routes> routes(spec.layers);
  for (int layer = static_cast<int>(spec.layers) - 1, hop = 0; layer >= 0; --layer, ++hop) {
    blocks[layer] = frontier.empty() ? Block{.offsets = Array<int64_t>(1, 0)}
                                     : sampler.SampleHop(frontier, hop, keys, rows);
    const std::span<const NodeId> sources = blocks[layer].nodes;
    routes[layer] = PlanRoutes({&sources, 1}, routing);
    plan->traffic.remote_bytes += blocks[layer].remote_bytes;
    plan->traffic.exchanged_bytes += routes[layer].crossing.sent_rows() * int64_t{sizeof(NodeId)};
    if (hop > 0 && !keys.hidden.hidden.empty() && spec.NeedsSourceDegrees())
      TakeDegreesFromBelow(comm, routes[layer + 1], blocks[layer], blocks[layer + 1]);
  }
  for (int layer = 0; layer < spec.layers; ++layer) {
    plan->layers.push_back(
        MakeCut(graph, model, {layer, layer + 1}, {&blocks[layer], 1}, std::move(routes[layer])));
  }
  return plan;
}

}  // namespace mqgnn
