#pragma once

#include <deque>
#include <list>
#include <mutex>

#include "common/device/arena.h"
#include "trainer/data/footprint.h"

namespace mqgnn {

// The device memory and the pinned memory of one batch, and the stream that fills them.
class BatchBuffer final : public WaitingGpu {
 public:
  struct Bytes {
    int64_t device;
    int64_t pinned;
  };

  explicit BatchBuffer(Stream& stream, Bytes expected = {})
      : queue_(stream),
        device_(stream.device(), Arena::Kind::kDevice, expected.device),
        pinned_(stream.device(), Arena::Kind::kPinned, expected.pinned) {}

  CudaStream stream() override { return queue_.Use(); }
  Stream& queue() const { return queue_; }

  template <class T>
  std::span<T> TakePinned(int64_t count) {
    return pinned_.Take<T>(count);
  }

  // For ForEachArray: puts what Send gives in the place of arrays.
  auto Sender() {
    return [this]<class T>(Array<T>& array) { array = Send<T>(array); };
  }

  Bytes taken() const { return {device_.taken(), pinned_.taken()}; }
  int64_t pinned_bytes() const { return pinned_.bytes(); }

  // No queued work may still use it.
  void Reset() {
    device_.Reset();
    pinned_.Reset();
  }

 private:
  void* TakeBytes(int64_t bytes) override { return device_.TakeBytes(bytes); }
  void SendBytes(std::span<const std::byte> bytes, void* to) override;
  const void* ReceiveBytes(std::span<const std::byte> bytes) override;

  Stream& queue_;
  Arena device_;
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
