#include "trainer/parallel/strategies/split/split_loader.h"

namespace mqgnn {

bool SplitLoader::ExchangesLater(const Model& model, const DeviceFeed* device) {
  return !model.spec().inputs.empty() || (device != nullptr && !model.spec().binary);
}

void SplitLoader::Load(Communicator& comm, SplitBatch& batch) const {
  StepPlan& plan = *batch.plan;
  const Array<NodeId> nodes = std::move(plan.input_nodes);
  Crossing& first = plan.layers[0]->below;
  plan.exchanges_inputs = ExchangesLater(model, device);
  plan.traffic.loaded_rows = nodes.size();

  Footprint& size = batch.shipment.size = FootprintOf(model, plan);
  if (!model.spec().inputs.empty()) size.activations += 4 * graph.CountFeatureValues(nodes);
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
  if (plan.exchanges_inputs) {
    inputs.AddIdentities();
  } else {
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
