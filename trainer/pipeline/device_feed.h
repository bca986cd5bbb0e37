#pragma once

#include <optional>

#include "trainer/pipeline/batch.h"
#include "trainer/pipeline/device_cache.h"
#include "trainer/pipeline/device_sampler.h"
#include "trainer/pipeline/device_slots.h"

namespace mqgnn {

// What the stages keep on a GPU.
struct DeviceFeed {
  explicit DeviceFeed(Stream& computing) : computing(computing), slots(computing) {}

  // For the computing thread: what it queues between these two may read the batch.
  void BeginUse(const Batch& batch) const;
  void EndUse(const Batch& batch);

  Stream& computing;
  DeviceCache cache;
  std::optional<DeviceSampler> sampler;  // Without it the host samples.
  DeviceSlots slots;
  int64_t memory = INT64_MAX;  // For the step being computed and all slots.
};

// PlanAggregations, for blocks on the device.
std::vector<Aggregation> PlanAggregations(Gpu& gpu, std::span<const Block> blocks,
                                          std::span<const LayerShape> shapes);

// Queues copies of the arrays that the model reads of a batch that the host sampled, and puts the
// copies in their place.
void SendStructure(Batch& batch);
// The same for the labels, targets and readout, of any batch.
void SendExamples(Batch& batch);

// The distinct input rows that are not on the device yet.
class MissingRows {
 public:
  // `addresses` are the host's, or null for a row that nothing reads, except where `held` has the
  // same one. Both must outlive this object.
  MissingRows(std::span<const float* const> addresses, std::span<const float* const> held);

  int64_t size() const { return rows_.size(); }

  // Queues their copy, and returns the address of every input row on the device.
  Array<const float*> Send(DeviceSlot& slot, int64_t width) const;

 private:
  static constexpr Row kInPlace{-1};

  std::span<const float* const> addresses_;
  Array<Row> row_of_;
  Array<NodeId> rows_;  // Their addresses, as numbers.
};

}  // namespace mqgnn
