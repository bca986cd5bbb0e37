#pragma once

#include <cstdint>
#include <vector>

#include "common/comm/communicator.h"
#include "trainer/job/accelerator.h"
#include "trainer/job/job_options.h"

namespace mqgnn {

// This rank's share of its host.
struct Resources {
  std::vector<int> local_ranks;  // All on this host, in order.
  int local_rank = 0;            // This one's place among them.
  int threads = 1;               // That compute.
  int64_t memory = 0;
  bool crowded = false;              // Whether any host of the job has more ranks than cores.
  bool apart = false;                // Whether it shares no cache, as if it had a host of its own.
  std::shared_ptr<Accelerator> gpu;  // Null to compute on the CPU.

  int local_size() const { return static_cast<int>(local_ranks.size()); }
};

// A collective, which also opens the rank's GPU. Warns if mpirun's binding leaves most of the
// host's cores idle.
Resources ShareHost(Communicator& comm, const JobOptions& options);

}  // namespace mqgnn
