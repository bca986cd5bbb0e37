#pragma once

#include <nanobind/nanobind.h>

#include "common/comm/communicator.h"

namespace mqgnn {

// The ranks of an object in Python, such as `TorchRanks`, which has their methods. Call this with
// the GIL, and the result's functions without. It keeps the object for good.
std::unique_ptr<Communicator> MakeScriptedRanks(nanobind::handle ranks);

}  // namespace mqgnn
