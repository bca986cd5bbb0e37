// NCCL in a build without CUDA.

#include "common/base/error.h"
#include "common/comm/nccl_communicator.h"

namespace mqgnn {

std::unique_ptr<Communicator> MakeNcclCommunicator(Communicator&, Stream&, Seconds) {
  throw Error("this build has no NCCL");
}

std::string NcclVersion() { return "not in this build"; }

}  // namespace mqgnn
