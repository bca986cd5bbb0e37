#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "trainer/data/batch_buffers.h"
#include "trainer/data/caches/device_cache.h"
#include "trainer/data/device_sampler.h"
#include "trainer/data/model_input.h"
#include "trainer/data/step_work.h"

namespace mqgnn {

// What the stages keep on a GPU.
struct DeviceFeed {
  explicit DeviceFeed(Stream& computing) : computing(computing), buffers(computing) {}

  // Queues copies of the distinct input rows that are not on the device yet, and gives `inputs` the
  // device's addresses. `send_rest` queues the batch's other arrays. The shipment gets a buffer,
  // unless it has one, but is first refused if it would not fit with queues of `depth`.
  void Ship(Shipment& shipment, int64_t depth, Inputs& inputs, Traffic& traffic,
            const std::function<void(BatchBuffer&)>& send_rest);

  // All input rows by internal id, if they are here and are what `input` takes.
  std::optional<RowsView> TableFor(const InputPlan& input) const {
    return input.stored() && input.form != InputPlan::Form::kTyped ? cache.table() : std::nullopt;
  }

  // For the computing thread: what it queues between these two may read the batch.
  void BeginUse(const Shipment& shipment) const;
  void EndUse(const Shipment& shipment);

  Stream& computing;
  DeviceCache cache;
  bool caches_all = false;               // Of the rows that this rank loads.
  std::optional<DeviceSampler> sampler;  // Without it the host samples.
  BatchBuffers buffers;
  int64_t memory = INT64_MAX;       // For the step being computed and all buffers.
  std::atomic<int64_t> needed = 0;  // Of that, by the largest step so far.
};

// What Ship does with the inputs, for rows that are known to fit.
void SendRows(BatchBuffer& buffer, Inputs& inputs);

}  // namespace mqgnn
