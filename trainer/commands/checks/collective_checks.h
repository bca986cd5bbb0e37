#pragma once

#include "common/comm/communicator.h"
#include "trainer/commands/checks/check.h"

namespace mqgnn {

// The contract of a Communicator, on whichever device it has. Every rank runs them, in order.
Checks CollectiveChecks(Communicator& comm, const std::string& name);

}  // namespace mqgnn
