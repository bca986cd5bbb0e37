#pragma once

#include <algorithm>
#include <bit>

#include "trainer/job/job.h"
#include "trainer/job/train_options.h"

// How large a strategy's caches may be.
namespace mqgnn {

// A rank may have had no seeds in the step that was measured.
inline constexpr int64_t kLeastInputs = 1024;
inline constexpr int64_t kIdBytes = sizeof(NodeId);  // Kept with each hot row of a device.

// Rows are cached as float32.
inline int64_t CachedRowBytes(const Job& job) { return job.graph.info().feature_width() * 4; }

// Beside steps that need `needed` bytes. Throws InputError for a --cache that leaves no room.
inline int64_t HostCacheRows(const Job& job, const TrainOptions& options, int64_t needed) {
  const int64_t memory = job.resources.memory;
  if (options.cache >= memory) {
    throw InputError(
        "the cache needs {} bytes, and {} are available to this rank; lower --cache, or raise "
        "--memory",
        FormatCount(*options.cache), FormatCount(memory));
  }
  const int64_t spare = std::clamp<int64_t>((memory - needed) / 2, 0, memory / 4);
  // A power of two, so that the run does not follow every change in the host's free memory.
  return options.cache.value_or(std::bit_floor<uint64_t>(spare)) / CachedRowBytes(job);
}

inline void RequireDeviceCacheFits(int64_t bytes, int64_t memory) {
  if (bytes < memory) return;
  throw InputError(
      "the device cache needs {} bytes, and {} are available to this rank; lower --device-cache",
      FormatCount(bytes), FormatCount(memory));
}

}  // namespace mqgnn
