#pragma once

#include <memory>

#include "common/comm/communicator.h"

namespace mqgnn {

// The ranks of `host`, for buffers on the GPU of `stream`, by way of pinned memory. Ranks may share
// a GPU. Starting an operation makes the host wait for the stream; the rest runs in the background.
std::unique_ptr<Communicator> MakeStagedCommunicator(Communicator& host, Stream& stream);

}  // namespace mqgnn
