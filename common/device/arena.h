#pragma once

#include <vector>

#include "common/device/device.h"

namespace mqgnn {

// Memory that is handed out piece by piece, and taken back all at once. It grows until a whole
// round fits, and then allocates no more.
class Arena {
 public:
  enum class Kind : uint8_t { kDevice, kPinned };

  // `expected` is what a round may take, if that is known.
  Arena(Device& device, Kind kind, int64_t expected = 0)
      : device_(device), kind_(kind), expected_(expected) {}

  void* TakeBytes(int64_t bytes);
  template <class T>
  std::span<T> Take(int64_t count) {
    return {static_cast<T*>(TakeBytes(count * int64_t{sizeof(T)})), static_cast<size_t>(count)};
  }

  // No queued work may still use a piece.
  void Reset();

  int64_t bytes() const;  // What it holds.
  int64_t taken() const { return taken_; }

 private:
  void Grow(int64_t bytes);

  Device& device_;
  Kind kind_;
  int64_t expected_;
  std::vector<Array<std::byte>> chunks_;
  int64_t used_ = 0;   // Of the last chunk.
  int64_t taken_ = 0;  // In this round.
};

// A stream with an arena for its kernels.
class ArenaGpu final : public Gpu {
 public:
  explicit ArenaGpu(Stream& queue, int64_t expected_bytes = 0)
      : queue_(queue), arena_(queue.device(), Arena::Kind::kDevice, expected_bytes) {}

  CudaStream stream() override { return queue_.Use(); }
  Stream& queue() const { return queue_; }
  Arena& arena() { return arena_; }

 private:
  void* TakeBytes(int64_t bytes) override { return arena_.TakeBytes(bytes); }

  Stream& queue_;
  Arena arena_;
};

}  // namespace mqgnn
