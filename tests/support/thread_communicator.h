#pragma once

#include <memory>
#include <vector>

#include "common/comm/communicator.h"

namespace mqgnn {

// Communicators for ranks that are threads of one process.
// The last rank to join an operation carries it out. When one is destroyed or abandoned, the
// operations that it has not joined fail.
std::vector<std::unique_ptr<Communicator>> MakeThreadCommunicators(int size);

}  // namespace mqgnn
