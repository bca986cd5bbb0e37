#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/array.h"
#include "common/kernels/gpu.h"

namespace mqgnn {

// A point in one stream's work. Safe to use from many threads.
class Marker {
 public:
  virtual ~Marker() = default;

  virtual bool Reached() const = 0;
  virtual void Await() const = 0;  // Blocks the calling thread.

  // Both must have been reached, on one device.
  virtual double SecondsSince(const Marker& earlier) const = 0;
};
using Event = std::shared_ptr<const Marker>;

struct Interval {
  Event begin;
  Event end;

  double seconds() const { return end->SecondsSince(*begin); }
};

inline double TotalSeconds(std::span<const Interval> intervals) {
  double total = 0;
  for (const Interval& interval : intervals) total += interval.seconds();
  return total;
}

class Device;

// Work that a device does in order. A GPU's calls return at once, and the memory that they name
// must stay as it is until the work is done. The host's stream does each call's work on the spot.
// Safe to call from many threads.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual Device& device() const = 0;

  // Between any two memories. It may block unless each is pinned or the device's.
  virtual void CopyBytes(const void* from, void* to, size_t bytes) = 0;
  virtual void Zero(std::span<float> values) = 0;

  virtual Event Record() = 0;
  // Holds back this stream's later work, and not the caller.
  virtual void WaitFor(const Event& event) = 0;

  // Also makes the GPU the calling thread's current one. Null for the host.
  virtual CudaStream Use() = 0;

  template <class T>
  void Copy(std::span<const T> from, T* to) {
    CopyBytes(std::as_bytes(from).data(), static_cast<void*>(to), from.size_bytes());
  }
  void Finish() { Record()->Await(); }
  bool on_gpu() const;
};

// Memory and streams of the host, or of one GPU. Safe to call from many threads.
class Device {
 public:
  // Plain data by which another process of this host can map some of a GPU's memory.
  using SharedHandle = std::array<std::byte, 64>;

  virtual ~Device() = default;

  virtual bool is_gpu() const = 0;
  virtual int index() const = 0;  // Among the visible GPUs.
  virtual int64_t FreeMemory() const = 0;

  // An urgent stream's kernels go before those that wait on other streams.
  virtual std::unique_ptr<Stream> NewStream(bool urgent) = 0;

  // Uninitialised. On a GPU these are slow, and freeing waits for all its work: reuse what they
  // give.
  template <class T>
  Array<T> Allocate(int64_t count) {
    return Wrap<T>(AllocateBytes(count * int64_t{sizeof(T)}), count);
  }
  // Host memory that the device can copy from and to in the background.
  template <class T>
  Array<T> AllocatePinned(int64_t count) {
    return Wrap<T>(AllocatePinnedBytes(count * int64_t{sizeof(T)}), count);
  }

  // Lets kernels read host memory where it lies, for as long as the result lives. Null where that
  // cannot be done.
  virtual std::shared_ptr<void> Pin(std::span<const std::byte> /*memory*/) { return nullptr; }

  // For the start of a whole allocation, which must outlive every mapping of it. Both give nothing
  // where that cannot be done, as between GPUs without peer access.
  virtual std::optional<SharedHandle> Share(const void* /*memory*/) { return std::nullopt; }
  virtual std::shared_ptr<void> Map(const SharedHandle& /*handle*/) { return nullptr; }

 private:
  virtual std::shared_ptr<void> AllocateBytes(int64_t bytes) = 0;
  virtual std::shared_ptr<void> AllocatePinnedBytes(int64_t bytes) = 0;

  template <class T>
  static Array<T> Wrap(std::shared_ptr<void> memory, int64_t count) {
    const std::span<T> values(static_cast<T*>(memory.get()), count);
    return {std::move(memory), values};
  }
};

inline bool Stream::on_gpu() const { return device().is_gpu(); }

// How many whole steps the host queues before it waits for the first of them.
inline constexpr int64_t kGpuStepsAhead = 2;
inline int64_t StepsAhead(const Stream& stream) { return stream.on_gpu() ? kGpuStepsAhead : 0; }

Stream& HostStream();

// Copies that wait for the stream, for use outside the steps.
template <class T>
Array<T> Upload(Stream& stream, std::span<const T> values) {
  Array<T> copy = stream.device().Allocate<T>(std::ssize(values));
  stream.Copy(values, copy.data());
  stream.Finish();
  return copy;
}
template <class T>
std::vector<T> Download(Stream& stream, std::span<const T> values) {
  std::vector<T> copy(values.size());
  stream.Copy(values, copy.data());
  stream.Finish();
  return copy;
}

}  // namespace mqgnn
