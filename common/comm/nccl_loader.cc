// NCCL for the Python package, which must load where there is none. Each function is looked up at
// its first call, in the library that PyTorch has loaded.

#include <dlfcn.h>
#include <nccl.h>

#include "common/base/error.h"

namespace {

void* FindInNccl(const char* name) {
  void* library = dlopen("libnccl.so.2", RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function != nullptr) return function;
  throw mqgnn::Error("this process has no NCCL with {}; --collectives mpi does without it", name);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#define MQGNN_FORWARD(name, ...)                                                   \
  static const auto call = reinterpret_cast<decltype(&(name))>(FindInNccl(#name)); \
  return call(__VA_ARGS__)

ncclResult_t ncclGetVersion(int* version) { MQGNN_FORWARD(ncclGetVersion, version); }
const char* ncclGetErrorString(ncclResult_t result) { MQGNN_FORWARD(ncclGetErrorString, result); }
const char* ncclGetLastError(ncclComm_t comm) { MQGNN_FORWARD(ncclGetLastError, comm); }
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) { MQGNN_FORWARD(ncclGetUniqueId, id); }
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  MQGNN_FORWARD(ncclCommInitRankConfig, comm, size, id, rank, config);
}
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  MQGNN_FORWARD(ncclCommGetAsyncError, comm, state);
}
ncclResult_t ncclCommFinalize(ncclComm_t comm) { MQGNN_FORWARD(ncclCommFinalize, comm); }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { MQGNN_FORWARD(ncclCommDestroy, comm); }
ncclResult_t ncclCommAbort(ncclComm_t comm) { MQGNN_FORWARD(ncclCommAbort, comm); }
ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  MQGNN_FORWARD(ncclAllReduce, from, to, count, type, operation, comm, stream);
}
ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  MQGNN_FORWARD(ncclBroadcast, from, to, count, type, root, comm, stream);
}
ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  MQGNN_FORWARD(ncclAllGather, from, to, count, type, comm, stream);
}
ncclResult_t ncclGroupStart() { MQGNN_FORWARD(ncclGroupStart); }
ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  MQGNN_FORWARD(ncclSend, from, count, type, peer, comm, stream);
}
ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  MQGNN_FORWARD(ncclRecv, to, count, type, peer, comm, stream);
}
ncclResult_t ncclGroupEnd() { MQGNN_FORWARD(ncclGroupEnd); }
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
