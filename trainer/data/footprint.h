#pragma once

#include "common/device/device.h"

namespace mqgnn {

// The bytes that one batch takes, and what follows for queues of some depth.
struct Footprint {
  // The buffers of both queues, of the batch being computed, and of those that the device has yet
  // to.
  static int64_t Buffers(int64_t depth) { return 2 * depth + 1 + kGpuStepsAhead + 1; }

  int64_t OnHost(int64_t depth) const {
    return activations + (2 * depth + 1) * structure + (depth + 1) * features;
  }

  // Sampling's scratch arrays are at most as large as what it makes, and a buffer has room to
  // spare.
  int64_t PerBuffer() const { return (2 * structure + features) / 4 * 5; }
  // LibTorch keeps what it frees, and not every block fits again.
  int64_t OnDevice(int64_t depth) const { return 2 * activations + Buffers(depth) * PerBuffer(); }

  // These two throw InputError, with the bytes, unless it fits. The first returns what each batch
  // may still take for its features.
  int64_t RequireOnHost(int64_t depth, int64_t memory) const;
  void RequireOnDevice(int64_t depth, int64_t memory) const;

  int64_t structure = 0;    // The blocks and their matrices.
  int64_t activations = 0;  // The rows that each layer computes, and a gradient of each.
  int64_t features = 0;     // Rows that are fetched or copied for it.
};

// How many rows a step reads, and the most memory that it can need.
struct StepSize {
  int64_t inputs = 0;
  Footprint bytes;
};

}  // namespace mqgnn
