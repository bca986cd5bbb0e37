#include "trainer/pipeline/device_slots.h"

namespace mqgnn {
namespace {

// With the computing stream and NCCL's, that is within the eight queues that a GPU has by default.
constexpr size_t kStreams = 4;

}  // namespace

DeviceSlots::DeviceSlots(Stream& computing) : computing_(computing), streams_(kStreams) {
  for (std::unique_ptr<Stream>& stream : streams_) stream = computing.device().NewStream(false);
}

DeviceSlot& DeviceSlots::Acquire() {
  std::unique_lock lock(mutex_);
  if (std::ssize(idle_) <= StepsAhead(computing_) &&
      (idle_.empty() || !idle_.front().consumed->Reached())) {
    return slots_.emplace_back(*streams_[slots_.size() % kStreams], largest_);
  }
  const auto [slot, consumed] = idle_.front();
  idle_.pop_front();
  lock.unlock();
  consumed->Await();
  slot->Reset();
  return *slot;
}

void DeviceSlots::Release(DeviceSlot& slot) {
  Event consumed = computing_.Record();
  const std::scoped_lock lock(mutex_);
  largest_ = {std::max(largest_.device, slot.taken().device),
              std::max(largest_.pinned, slot.taken().pinned)};
  idle_.push_back({&slot, std::move(consumed)});
}

void DeviceSlots::Trim(int64_t most) {
  std::list<DeviceSlot> dropped;  // Freed after the lock is.
  const std::scoped_lock lock(mutex_);
  for (; std::ssize(slots_) > most && !idle_.empty(); idle_.pop_front()) {
    const auto is_oldest = [&](const DeviceSlot& slot) { return &slot == idle_.front().slot; };
    dropped.splice(dropped.end(), slots_, std::ranges::find_if(slots_, is_oldest));
  }
}

int64_t DeviceSlots::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(slots_);
}

}  // namespace mqgnn
