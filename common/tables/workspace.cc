#include "common/tables/workspace.h"

#include <malloc.h>

#include <algorithm>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/parallel.h"

namespace mqgnn {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kLeastSpare = 8 * kMebibyte;
constexpr int64_t kBytesPerThread = 8 * kMebibyte;
constexpr int64_t kProgramBytes = 40 * kMebibyte;  // Mostly the code of its libraries.

}  // namespace

Workspace Workspace::Within(int64_t memory, int64_t threads, Path folder, StreamOptions stream) {
  threads = std::clamp<int64_t>(memory / 8 / kBytesPerThread, 1, threads);
  SetParallelThreads(static_cast<int>(threads));
  // Left to itself, the heap would keep what one phase has freed while the next maps more.
  mallopt(M_MMAP_THRESHOLD, 4 * kMebibyte);
  mallopt(M_TRIM_THRESHOLD, 4 * kMebibyte);
  return {memory, kProgramBytes + threads * kBytesPerThread, std::move(folder), std::move(stream)};
}

int64_t Workspace::Spare(int64_t nodes, int64_t needed, std::string_view purpose) const {
  const int64_t held = reserved + nodes * kBytesPerNode;
  needed = std::max(needed, kLeastSpare);
  if (memory - held >= needed) return memory - held;
  throw InputError("a graph of {} needs {} of memory{}, and the limit is {}; raise --memory",
                   FormatCount(nodes, "node"), FormatBytes(held + needed), purpose,
                   FormatBytes(memory));
}

int64_t FreeDiskSpace(const Path& folder) {
  std::error_code error;
  const uintmax_t available = std::filesystem::space(folder, error).available;
  return static_cast<int64_t>(std::min<uintmax_t>(available, INT64_MAX));
}

void RequireDiskSpace(const Path& folder, int64_t bytes, std::string_view remedy) {
  if (const int64_t available = FreeDiskSpace(folder); available < bytes) {
    throw Error("{} more are needed in {}, and its disk has {} free; {}", FormatBytes(bytes),
                folder.string(), FormatBytes(available), remedy);
  }
}

}  // namespace mqgnn
