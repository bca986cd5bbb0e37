#include "trainer/pipeline/queue_sizer.h"

#include "common/base/host.h"

namespace mqgnn {
namespace {

constexpr double kSecondsBetweenMemoryChecks = 2;

}  // namespace

int64_t QueueSizer::Observe(const Batch& batch, const Interval& wait, const Interval& compute) {
  if (!host_allows_ || since_memory_check_.seconds() > kSecondsBetweenMemoryChecks) {
    CheckFreeMemory(batch);
  }
  const int64_t spare = budget_.memory - batch.computing_bytes / 10 * 11;
  unfinished_.push_back({{.prepare_seconds = batch.sample_seconds + batch.gather_seconds,
                          .batch_bytes = batch.queued_bytes,
                          .spare_bytes = std::min(spare, *host_allows_)},
                         wait,
                         compute});
  for (; !unfinished_.empty() && unfinished_.front().compute.end->Reached();
       unfinished_.pop_front()) {
    Unfinished& done = unfinished_.front();
    done.step.compute_seconds = done.compute.seconds();
    done.step.wait_seconds = done.wait.seconds();
    depth_ = controller_.Observe(done.step);
  }
  return depth_ = std::min(depth_, device_allows_);
}

// Others may have taken what was free when the job started.
void QueueSizer::CheckFreeMemory(const Batch& batch) {
  host_allows_ =
      depth_ * batch.queued_bytes + AvailableMemory() / budget_.host_ranks - batch.computing_bytes;
  if (budget_.device != nullptr) {
    device_allows_ = DepthThatFitsDevice(batch);
    budget_.device->slots.Trim(Footprint::Slots(device_allows_));
  }
  since_memory_check_.Restart();
}

int64_t QueueSizer::DepthThatFitsDevice(const Batch& batch) const {
  const DeviceFeed& device = *budget_.device;
  Footprint size = Footprint::Of(batch, layers_);
  size.features = batch.bus_bytes;
  const int64_t per_slot = std::max<int64_t>(size.PerSlot(), 1);
  const int64_t free = device.computing.device().FreeMemory() / budget_.device_ranks;
  const int64_t slots = std::min((device.memory - 2 * size.activations) / per_slot,
                                 device.slots.size() + (free - size.activations / 10) / per_slot);
  return std::clamp<int64_t>((slots - Footprint::Slots(0)) / 2, 1, DepthController::kMostDepth);
}

}  // namespace mqgnn
