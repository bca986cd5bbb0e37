#include "trainer/strategies/split_parallel/split_loader.h"

#include <algorithm>

namespace mqgnn {
namespace {

void RequireRoom(int64_t needed, int64_t memory, bool on_device) {
  if (needed <= memory) return;
  throw InputError(
      "a step needs {} bytes{}, and {} are available to this rank; lower --batch-size, --fanout, "
      "--hidden or --queue-depth, or raise --{}memory",
      FormatCount(needed), on_device ? " on the GPU" : "", FormatCount(memory),
      on_device ? "device-" : "");
}

// Queues copies of all that the model reads, and puts them in its place.
void SendToDevice(const SplitLoader& loader, Footprint size, std::span<const float* const> held,
                  Batch& batch) {
  FixedRows& input = batch.pass->inputs[0];
  const MissingRows missing(input.addresses, held);
  size.features = missing.size() * input.width * int64_t{sizeof(float)};
  for (const TypedRows& rows : input.typed) size.features += rows.features.bytes();
  RequireRoom(size.OnDevice(loader.depth), loader.device->memory, true);

  DeviceSlot& slot = loader.device->slots.Acquire();
  const auto send = [&]<class T>(Array<T>& array) { array = slot.Send<T>(array); };
  if (input.typed.empty()) input.addresses = missing.Send(slot, input.width);
  ForEachArray(*batch.pass, send);
  ForEachArray(batch.pass->top, send);
  ForEachArray(batch.pass->examples, send);
  batch.features.received.clear();
  batch.slot = &slot;
  batch.sent = slot.stream().Record();
  batch.device_hits = std::ssize(held) - std::ranges::count(held, nullptr);
  batch.bus_bytes = size.features;
}

}  // namespace

bool SplitLoader::ExchangesLater() const {
  return !model.spec().inputs.empty() || (device != nullptr && !model.spec().binary);
}

void SplitLoader::Load(Communicator& comm, Batch& batch) const {
  PassPlan& plan = *batch.pass;
  const Array<NodeId> nodes = std::move(plan.input_nodes);
  Crossing& first = plan.layers[0]->below;
  const int64_t width = InputWidth(model);
  plan.exchanges_inputs = ExchangesLater();
  batch.loaded_rows = nodes.size();

  const Footprint size = FootprintOf(model, plan);
  Footprint on_host = size;
  on_host.features =
      plan.exchanges_inputs ? 0 : (first.halo_rows() + first.sent_rows()) * width * 4;
  if (device != nullptr) on_host.activations = 0;
  RequireRoom(on_host.OnHost(depth), memory, false);

  const InputPlan input = model.input_plan();
  Array<const float*> held;
  if (input.form == InputPlan::Form::kTyped) {
    plan.inputs.push_back({.typed = ReadTypedRows(graph, input.types, nodes, batch.remote_bytes)});
  } else {
    if (plan.exchanges_inputs) held = device->cache.Locate(nodes);
    SparseMatrix each = Identity(nodes.size());
    FeatureRows& rows = batch.features = GatherInputRows(
        graph, nodes, each, {false, wire}, (memory - on_host.OnHost(depth)) / (depth + 1), held);
    batch.remote_bytes += rows.remote_bytes;
    if (!input.scaling.empty()) PackFeatures(input.scaling, rows);
    if (plan.exchanges_inputs) {
      plan.inputs.push_back({std::move(each), std::move(rows.addresses), {}, width});
    } else {
      AddHaloRows(comm, first, width, rows, plan);
      plan.inputs.push_back(ReadInPlace(model, first.readers[0].reads, rows.addresses, width));
    }
  }
  if (device != nullptr) SendToDevice(*this, size, held, batch);
}

}  // namespace mqgnn
