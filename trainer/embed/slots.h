#pragma once

#include "common/device/device.h"
#include "common/graph/dist_graph.h"
#include "common/kernels/embedding/neighborhoods.h"

namespace mqgnn {

// All nodes' slots, with each distinct value as a key of the table, after those of the nodes.
//
// The lists lie in host memory, those of the nodes with most edges first. A GPU holds as many of
// them as its budget allows, and its kernels read the others over the bus.
class Slots {
 public:
  // `wanted` is "all", "none", or names with commas. Throws InputError if the dataset lacks one of
  // those, or if the lists need more than `memory`.
  Slots(const DistGraph& graph, const std::string& wanted, Device& device, int64_t memory);

  // Returns the bytes that it takes.
  int64_t CopyTo(Stream& stream, int64_t budget);

  // A hash of each value's slot and text, in the order of their keys.
  std::span<const uint64_t> values() const { return values_; }
  int64_t bytes() const { return starts_.bytes() + words_.bytes() + 8 * std::ssize(values_); }

  SlotLists On(const Stream& stream) const;

 private:
  std::vector<uint64_t> values_;
  int64_t nodes_;
  int64_t most_slots_ = 0;
  Array<int64_t> starts_;
  Array<uint32_t> words_;
  Array<int64_t> near_starts_;
  Array<uint32_t> near_words_;
};

}  // namespace mqgnn
