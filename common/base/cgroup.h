#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace mqgnn {

// The limits that a container or scheduler has put on this process: the tightest among its control
// groups and their ancestors, of version 1 or 2. What cannot be read is no limit.
class ControlGroups {
 public:
  // `root` holds proc/ and the mounted groups.
  explicit ControlGroups(const std::filesystem::path& root = "/");

  // Rounded up.
  std::optional<int64_t> Cores() const;

  // What is left under the limit. Cached files count as free, since the kernel drops them first.
  std::optional<int64_t> FreeMemory() const;

 private:
  std::vector<std::filesystem::path> folders_;
};

}  // namespace mqgnn
