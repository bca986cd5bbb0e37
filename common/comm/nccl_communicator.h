#pragma once

#include <memory>
#include <string>

#include "common/base/clock.h"
#include "common/comm/communicator.h"

namespace mqgnn {

// A collective of `host`: the same ranks, for buffers on the GPU of `stream`. Each rank needs a GPU
// of its own. Operations run on a stream of their own, and never make the host wait for the GPU.
//
// Each one also joins a collective of `host`, so a silent rank is named as it is there. Once all
// ranks have started an operation and this GPU has reached it, it must end within twice `timeout`.
// On any failure NCCL is aborted, which frees the streams, and Check throws.
std::unique_ptr<Communicator> MakeNcclCommunicator(Communicator& host, Stream& stream,
                                                   Seconds timeout);

std::string NcclVersion();

}  // namespace mqgnn
