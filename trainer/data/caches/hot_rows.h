#pragma once

#include <functional>
#include <vector>

#include "common/comm/communicator.h"
#include "common/graph/dist_graph.h"

namespace mqgnn {

// In how many steps a node's row is needed.
struct NodeUses {
  NodeId node;
  int64_t steps;
};

// The nodes whose rows a step reads, repeats included. Called from many threads.
using StepInputs = std::function<Array<NodeId>(int64_t step)>;

// Counts the uses of feature rows that are not mapped, or of all, over steps 0 to `steps` - 1. Only
// the first `most` distinct nodes are counted: those that are often used turn up early. `at_once`
// steps are sampled together.
std::vector<NodeUses> CountUses(const DistGraph& graph, const StepInputs& inputs, int64_t steps,
                                int64_t most, int64_t at_once, bool mapped_too = false);

struct CacheOptions {
  int64_t rows = 0;   // The most that this rank stores, if all were of the widest type.
  int64_t steps = 0;  // Of the whole run.
  // The ranks on this host that map the same parts, this one included. They pool their rows.
  std::vector<int> sharers;
  int64_t inputs_per_step = int64_t{1} << 20;  // Roughly.
  int64_t memory = INT64_MAX;                  // For the rehearsal.
  bool mapped_too = false;                     // Whether mapped rows are wanted, as on a device.
  bool together = false;  // Whether a step's sampling is a collective, which all ranks then join.
};

// A collective: rehearses the sampling of the run's first steps, and returns this rank's share of
// the rows that its sharers needed most often. A row that the whole run is expected to use only
// once is left out.
std::vector<NodeId> ChooseHotRows(Communicator& comm, const DistGraph& graph,
                                  const StepInputs& inputs, const CacheOptions& options);

// A collective: fetches those rows into memory that the sharers map.
FeatureCache CacheHotRows(Communicator& comm, const DistGraph& graph, const StepInputs& inputs,
                          const CacheOptions& options);

}  // namespace mqgnn
