#pragma once

#include <deque>
#include <list>
#include <mutex>

#include "common/device/arena.h"
#include "trainer/data/footprint.h"

namespace mqgnn {

// The device memory and the pinned memory of one batch, and the stream that fills them.
class BatchBuffer {
 public:
  struct Bytes {
    int64_t device;
    int64_t pinned;
  };

  explicit BatchBuffer(Stream& stream, Bytes expected = {})
      : work_(stream, expected.device),
        pinned_(stream.device(), Arena::Kind::kPinned, expected.pinned) {}

  Gpu& gpu() { return work_; }
  Stream& stream() const { return work_.queue(); }

  template <class T>
  std::span<T> TakePinned(int64_t count) {
    return pinned_.Take<T>(count);
  }

  // Queues a copy to the device. `values` may be dropped at once.
  template <class T>
  Array<T> Send(std::span<const T> values) {
    if (values.empty()) return {};
    const std::span<T> staged = TakePinned<T>(std::ssize(values));
    std::ranges::copy(values, staged.begin());
    Array<T> copy = work_.Take<T>(std::ssize(values));
    stream().Copy<T>(staged, copy.data());
    return copy;
  }

  // For ForEachArray: puts such copies in the place of arrays.
  auto Sender() {
    return [this]<class T>(Array<T>& array) { array = Send<T>(array); };
  }

  // Waits for a copy from the device, which is valid until the buffer is reused.
  template <class T>
  std::span<const T> Receive(std::span<const T> values) {
    const std::span<T> copy = TakePinned<T>(std::ssize(values));
    stream().Copy(values, copy.data());
    stream().Finish();
    return copy;
  }

  Bytes taken() { return {work_.arena().taken(), pinned_.taken()}; }
  int64_t pinned_bytes() const { return pinned_.bytes(); }

  void Reset() {
    work_.arena().Reset();
    pinned_.Reset();
  }

 private:
  ArenaGpu work_;
  Arena pinned_;
};

// A batch's way to a GPU.
struct Shipment {
  BatchBuffer* buffer = nullptr;  // Null on the host, and for a batch without work.
  Event sent;                     // Its arrays are on the device by then.
  Footprint size;                 // There.
};

// Reuses buffers, so that a steady step allocates nothing on the device. Safe to call from many
// threads.
class BatchBuffers {
 public:
  explicit BatchBuffers(Stream& computing);

  // An empty buffer. It is an old one, for which it may wait, unless that could hold up the device.
  BatchBuffer& Acquire();

  // Once the work now queued on the computing stream is done, the buffer may be filled again.
  void Release(BatchBuffer& buffer);

  // Frees idle buffers until at most `most` exist. That waits for the device.
  void Trim(int64_t most);

  int64_t size() const;

 private:
  struct Idle {
    BatchBuffer* buffer;
    Event consumed;
  };

  Stream& computing_;
  std::vector<std::unique_ptr<Stream>> streams_;
  mutable std::mutex mutex_;  // Guards the rest.
  std::list<BatchBuffer> buffers_;
  BatchBuffer::Bytes
      largest_{};          // A new buffer starts this large, since growing waits for the device.
  std::deque<Idle> idle_;  // Oldest first.
};

}  // namespace mqgnn
