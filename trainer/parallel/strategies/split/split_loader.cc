#include "trainer/parallel/strategies/split/split_loader.h"

#include "common/graph/node_index.h"

namespace mqgnn {

std::shared_ptr<StepPlan> SplitLoader::Sample(Communicator& comm, std::span<const NodeId> seeds,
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
  const SourceRows rows_of_edges =
      model.shapes()[0].source_rows();  // Routing makes them distinct anyway.
  std::vector<Block> blocks(spec.layers);
  std::vector<Routes> routes(spec.layers);
  for (int layer = static_cast<int>(spec.layers) - 1, hop = 0; layer >= 0; --layer, ++hop) {
    blocks[layer] = frontier.empty() ? Block{.offsets = Array<int64_t>(1, 0)}
                                     : sampler.SampleHop(frontier, hop, keys, rows_of_edges);
    const std::span<const NodeId> sources = blocks[layer].nodes;
    routes[layer] = PlanRoutes({&sources, 1}, routing);
    plan->traffic.remote_bytes += blocks[layer].remote_bytes;
    plan->traffic.exchanged_bytes += routes[layer].crossing.sent_rows() * int64_t{sizeof(NodeId)};
    if (hop > 0 && !keys.hidden.hidden.empty() && spec.NeedsSourceDegrees())
      TakeSourceDegrees(comm, routes[layer + 1], blocks[layer].degrees, {&blocks[layer + 1], 1});
  }
  for (int layer = 0; layer < spec.layers; ++layer) {
    plan->layers.push_back(
        MakeCut(graph, model, {layer, layer + 1}, {&blocks[layer], 1}, std::move(routes[layer])));
  }
  return plan;
}

bool SplitLoader::ExchangesLater(const Model& model, const DeviceFeed* device) {
  return model.encodes() || (device != nullptr && !model.spec().binary);
}

void SplitLoader::Load(Communicator& comm, SplitBatch& batch) const {
  StepPlan& plan = *batch.plan;
  const Array<NodeId> nodes = std::move(plan.input_nodes);
  Crossing& first = plan.layers[0]->below;
  plan.exchanges_inputs = ExchangesLater(model, device);
  plan.traffic.loaded_rows = nodes.size();

  Footprint& size = batch.shipment.size = FootprintOf(model, plan, device != nullptr);
  if (model.encodes()) size.activations += 4 * graph.CountFeatureValues(nodes);
  const Footprint on_host{
      .structure = size.structure,
      .activations = device != nullptr ? 0 : size.activations,
      .features = plan.exchanges_inputs
                      ? 0
                      : (first.halo_rows() + first.sent_rows()) * InputWidth(model) * 4};
  Inputs& inputs =
      plan.inputs.emplace_back(rows.Load(nodes, {.favourites = batch.favourites,
                                                 .max_bytes = on_host.RequireOnHost(depth, memory),
                                                 .traffic = &plan.traffic}));
  if (!plan.exchanges_inputs) {
    AddHaloRows(comm, first, inputs, plan.traffic);
    inputs.types[0] = ReadInPlace(model, first.readers[0].reads, inputs.types[0]);
  }
  if (device == nullptr) return;
  device->Ship(batch.shipment, depth, inputs, plan.traffic, [&](BatchBuffer& buffer) {
    ForEachArray(plan, buffer.Sender());
    ForEachArray(plan.top, buffer.Sender());
    ForEachArray(plan.examples, buffer.Sender());
  });
}

}  // namespace mqgnn
