#include "trainer/data/footprint.h"

#include "common/base/error.h"

namespace mqgnn {

int64_t Footprint::RequireOnHost(int64_t depth, int64_t memory) const {
  if (OnHost(depth) <= memory) return (memory - OnHost(depth)) / (depth + 1);
  throw InputError(
      "a step needs {} bytes, and {} are available to this rank; lower --batch-size, --fanout, "
      "--hidden, --queue-depth or --cache, or raise --memory",
      FormatCount(OnHost(depth)), FormatCount(memory));
}

void Footprint::RequireOnDevice(int64_t depth, int64_t memory) const {
  if (OnDevice(depth) <= memory) return;
  throw InputError(
      "a step needs {} bytes on the GPU, and {} are available to this rank; lower --batch-size, "
      "--fanout, --hidden or --queue-depth, or leave it more room with --device-memory or "
      "--device-cache",
      FormatCount(OnDevice(depth)), FormatCount(memory));
}

}  // namespace mqgnn
