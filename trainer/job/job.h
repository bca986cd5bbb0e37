#pragma once

#include <functional>
#include <vector>

#include "common/base/chunks.h"
#include "common/comm/communicator.h"
#include "common/graph/dist_graph.h"
#include "trainer/job/memory_budget.h"
#include "trainer/job/resources.h"
#include "trainer/job/shares.h"

namespace mqgnn {

// One rank's place in a job: its peers, its share of the host, and the open graph.
struct Job {
  Communicator& comm;
  Resources resources;
  DistGraph graph;
  std::vector<int> homes;  // Each part's home rank.
  // With servers: the same graph, with nothing mapped. It keeps the job's version in them.
  std::optional<DistGraph> served;

  MemoryBudget memory{resources.memory, "--memory"};
  MemoryBudget device_memory{resources.gpu ? resources.gpu->memory : 0, "--device-memory"};

  // For the weights and gradients, on the device that computes.
  Communicator& gradients() const { return resources.gpu ? *resources.gpu->comm : comm; }

  MemoryBudget& computing_memory() { return resources.gpu ? device_memory : memory; }

  // What is not granted, kept or taken by other programs. For a rank with a GPU.
  int64_t SpareDeviceMemory() const {
    const Accelerator& gpu = *resources.gpu;
    return std::min(gpu.device->FreeMemory() / gpu.ranks / 10 * 9,
                    device_memory.left() - gpu.for_steps - gpu.for_inference);
  }

  // A collective: the least that any rank has for a use.
  int64_t LeastMemory(MemoryShare share) const {
    return std::ranges::min(GatherValues(comm, memory.Of(share)));
  }

  // This rank's even share of items that the parts have `count(part)` of.
  std::vector<Slice> OwnSlices(const std::function<int64_t(const PartInfo&)>& count) const;

  // This rank's even share of a split's nodes, or of all nodes of one type.
  Items OwnItems(Split split) const;
  std::vector<Range> OwnIds(int node_type) const;
  Array<NodeId> OwnNodes(int node_type) const { return NodesIn(OwnIds(node_type)); }
};

// Stage 1, a collective: reaches the servers or the folder, gives each part a home, and maps what
// `--map` allows.
Job OpenJob(Communicator& comm, const JobOptions& options);

}  // namespace mqgnn
