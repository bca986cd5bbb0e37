#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "common/base/descriptor.h"

namespace mqgnn {

// Memory that one process fills, and others of the same user and host may then read. It has no
// name in any file system, so nothing is left behind, however the processes end.
class SharedMemory {
 public:
  // Plain data that another process can open it by, for as long as the maker keeps it.
  struct Handle {
    int64_t process = 0;
    int64_t descriptor = -1;
    uint64_t token = 0;
    int64_t bytes = 0;
  };

  explicit SharedMemory(int64_t bytes);
  // Read-only. Nothing if the maker is out of reach, as on another host or in another container.
  static std::optional<SharedMemory> Open(const Handle& handle);

  const Handle& handle() const { return handle_; }
  bool made_here() const { return handle_.process == getpid(); }

  template <class T>
  std::span<T> As(int64_t first_byte, int64_t count) const {
    return {reinterpret_cast<T*>(static_cast<char*>(mapping_.get()) + first_byte),
            static_cast<size_t>(count)};
  }

 private:
  SharedMemory() = default;
  void Map(int protection);

  Handle handle_;
  Descriptor file_;
  std::shared_ptr<void> mapping_;
};

}  // namespace mqgnn
