#pragma once

#include <functional>

#include "common/comm/communicator.h"

namespace mqgnn {

// Runs `body` on each of at least two ranks: threads or MPI processes, as the program was linked.
void RunOnRanks(const std::function<void(Communicator&)>& body);

}  // namespace mqgnn
