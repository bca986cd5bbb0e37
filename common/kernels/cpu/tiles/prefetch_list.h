#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace mqgnn {

// Cache lines that a kernel requests one by one between its multiplications, so that memory works
// while the processor computes. Requested all at once, they would stall it.
class PrefetchList {
 public:
  // A position in the list, small enough to live in registers.
  struct Cursor {
    const void* const* next = nullptr;
    const void* const* end = nullptr;

    void Request() {
      if (next != end) __builtin_prefetch(*next++, 0, 2);
    }
    void RequestRest() {
      while (next != end) Request();
    }
  };

  bool has_room() const { return count_ + kLinesPerRow + 1 <= lines_.size(); }

  // Lists a row's lines. Needs room.
  void Add(const float* row, int64_t width) {
    const uintptr_t bytes = std::min<uintptr_t>(width * sizeof(float), kLinesPerRow * kLine);
    const auto* start = reinterpret_cast<const char*>(row);
    const void** next = &lines_[count_];
    for (uintptr_t at = 0; at < bytes; at += kLine) *next++ = start + at;
    *next = start + bytes - 1;  // It may lie in one more.
    const uintptr_t skew = reinterpret_cast<uintptr_t>(row) % kLine;
    count_ += (skew + bytes + kLine - 1) / kLine;
  }

  // Empties the list. The cursor is valid until the next Add.
  Cursor Take() {
    const Cursor cursor{.next = lines_.data(), .end = lines_.data() + count_};
    count_ = 0;
    return cursor;
  }

 private:
  static constexpr uintptr_t kLine = 64;
  static constexpr size_t kLinesPerRow =
      64;  // Past this the processor's own prefetcher takes over.

  std::array<const void*, 640> lines_;
  size_t count_ = 0;
};

}  // namespace mqgnn
