#pragma once

#include <cstdint>

#include "common/comm/communicator.h"
#include "trainer/engine/job_options.h"

namespace mqgnn {

// This rank's share of its host.
struct Resources {
  int local_rank = 0;
  int local_size = 1;
  int threads = 1;
  int64_t memory = 0;
};

// A collective. Warns if mpirun's binding leaves most of the host's cores idle.
Resources ShareHost(Communicator& comm, const JobOptions& options);

}  // namespace mqgnn
