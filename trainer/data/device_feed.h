#pragma once

#include <functional>
#include <optional>

#include "trainer/data/batch_buffers.h"
#include "trainer/data/caches/device_cache.h"
#include "trainer/data/device_edges.h"
#include "trainer/data/model_input.h"
#include "trainer/data/step_work.h"

namespace mqgnn {

// What a GPU has of a graph.
struct DeviceGraph {
  explicit DeviceGraph(Stream& computing) : computing(computing) {}

  // Gives it all rows that have dense features, and their addresses.
  void CacheAll(const DistGraph& graph);
  // What that takes.
  static int64_t BytesOfAll(const DistGraph& graph);

  Stream& computing;
  DeviceCache cache;
  bool caches_all = false;           // Of the rows that this rank loads.
  std::optional<DeviceEdges> edges;  // Without them the host samples.
};

// The same, with what the stages keep there.
struct DeviceFeed : DeviceGraph {
  explicit DeviceFeed(Stream& computing) : DeviceGraph(computing), buffers(computing) {}

  // Queues copies of the distinct input rows that are not on the device yet, and gives `inputs` the
  // device's addresses. `send_rest` queues the batch's other arrays. The shipment gets a buffer,
  // unless it has one, but is first refused if it would not fit with queues of `depth`.
  void Ship(Shipment& shipment, int64_t depth, Inputs& inputs, Traffic& traffic,
            const std::function<void(BatchBuffer&)>& send_rest);

  // For the computing thread: what it queues between these two may read the batch.
  void BeginUse(const Shipment& shipment) const;
  void EndUse(const Shipment& shipment);

  BatchBuffers buffers;
  int64_t memory = INT64_MAX;  // For the step being computed and all buffers.
};

// What Ship does with the inputs, for rows that are known to fit.
void SendRows(BatchBuffer& buffer, Inputs& inputs);

}  // namespace mqgnn
