#pragma once

#include <memory>

#include "common/base/clock.h"
#include "common/comm/communicator.h"

namespace mqgnn {

struct WorldOptions {
  Seconds timeout;      // Bounds a rank's silence.
  bool shared = false;  // Whether the program may call MPI too, as a script does through mpi4py.
};

// Initialises MPI and returns its world. One thread makes every MPI call and never blocks in one,
// so collectives advance and heartbeats flow whatever the rank is doing. Once per process.
std::unique_ptr<Communicator> MakeMpiCommunicator(const WorldOptions& options);

}  // namespace mqgnn
