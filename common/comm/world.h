#pragma once

#include <memory>
#include <string>

#include "common/base/clock.h"
#include "common/comm/communicator.h"
#include "common/comm/mpi_communicator.h"

namespace mqgnn {

// The library's name and version, if there is one. It does not initialise MPI.
std::string MpiVersion();

// This process's rank according to its launcher's environment, before joining; 0 without one.
int LaunchedRank();

// Has MPI, Gloo and NCCL use only this network interface, which must exist. Call before JoinWorld.
void UseInterface(const std::string& name);

// Joins the ranks that `mpirun` started, or makes a job of one without loading MPI. Refuses to run
// alone where the environment shows that several ranks were started. Call once, before other
// threads start.
std::unique_ptr<Communicator> JoinWorld(const WorldOptions& options);

}  // namespace mqgnn
