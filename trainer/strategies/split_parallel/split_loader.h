#pragma once

#include "trainer/exchange/pass_plan.h"
#include "trainer/pipeline/device_feed.h"
#include "trainer/pipeline/input_rows.h"

namespace mqgnn {

// Stage 4 of a split batch. Each rank loads the input rows that it owns, from its parts, its cache
// or a server, and no others.
//
// On the CPU the rows are handed on at once, ahead of the computation. A GPU hands them on itself,
// so that those in its cache never cross the bus; only packed ones, which are small, go by the
// host.
struct SplitLoader {
  // Whether the rows cross during the step, as those of any other layer do.
  bool ExchangesLater() const;
  // A collective of `comm`. It first refuses a batch that would not fit in memory, stating the
  // bytes. Safe to call from many threads, each with a communicator of its own.
  void Load(Communicator& comm, Batch& batch) const;

  const DistGraph& graph;
  const Model& model;
  Precision wire = Precision::kFloat32;
  int64_t memory = INT64_MAX;  // For the step being computed and all batches in the queues.
  int64_t depth = 0;
  DeviceFeed* device = nullptr;  // Null to compute on the host.
};

}  // namespace mqgnn
