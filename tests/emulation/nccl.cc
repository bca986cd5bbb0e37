// NCCL in its non-blocking mode. Messages are temporary files, so ranks may be threads or
// processes. A call reaches its stream only after its state has been polled, and an operation whose
// peer is missing lasts until it is aborted.

#include <nccl.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

#include "common/base/format.h"
#include "tests/emulation/emulation.h"

namespace {

using mqgnn::Format;
using mqgnn::emulation::GetSettings;
using mqgnn::emulation::Link;

struct Mailbox {
  Mailbox(std::string id, int rank, int size)
      : id(std::move(id)), rank(rank), size(size), sent(size), received(size) {}
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() {
    // Only what a peer will never read.
    for (int peer = 0; peer < size && aborted; ++peer) {
      while (sent[peer] > 0) std::filesystem::remove(PathOf(rank, peer, --sent[peer]));
    }
  }

  std::string PathOf(int from, int to, int64_t number) const {
    return std::filesystem::temp_directory_path() /
           Format("mqgnn-nccl-{}-{}-{}-{}", id, from, to, number);
  }

  void Send(int peer, const void* data, size_t bytes) {
    const Link link = GetSettings().link;
    if (link == Link::kSilent || link == Link::kBroken || aborted) return;
    const std::string path = PathOf(rank, peer, sent[peer]++);
    const std::string message(static_cast<const char*>(data), bytes);
    std::ofstream(path + ".part", std::ios::binary) << message;
    std::filesystem::rename(path + ".part", path);
  }

  bool Arrived(int peer) const {
    return std::filesystem::exists(PathOf(peer, rank, received[peer]));
  }

  void Receive(int peer, void* data, size_t bytes) {
    while (!aborted && !Arrived(peer)) std::this_thread::sleep_for(std::chrono::microseconds(100));
    if (aborted) return;
    const std::string path = PathOf(peer, rank, received[peer]++);
    std::ostringstream message;
    message << std::ifstream(path, std::ios::binary).rdbuf();
    std::filesystem::remove(path);
    if (message.view().size() != bytes) error = ncclInvalidUsage;
    message.view().copy(static_cast<char*>(data), bytes);
  }

  void SendToAll(const void* data, size_t bytes) {
    for (int peer = 0; peer < size; ++peer) Send(peer, data, bytes);
  }

  std::string id;
  int rank;
  int size;
  std::vector<int64_t> sent;
  std::vector<int64_t> received;
  std::atomic<bool> aborted = false;
  std::atomic<ncclResult_t> error = ncclSuccess;
};

using Work = std::function<void(Mailbox&)>;

struct Group {
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Work> sends;
  std::vector<Work> receives;
};
thread_local Group group;

size_t Bytes(size_t count, ncclDataType_t type) { return count * (type == ncclFloat ? 4 : 1); }

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<Mailbox> mailbox;
  std::function<bool()> advance;  // The call in progress. Returns whether it is over.

  ncclResult_t Begin(std::function<bool()> call) {
    if (advance) return ncclInvalidArgument;
    advance = std::move(call);
    return ncclInProgress;
  }

  ncclResult_t Launch(cudaStream_t stream, const Work& work) {
    return Begin([this, stream, work] {
      mqgnn::emulation::Enqueue(stream, [mailbox = mailbox, work] { work(*mailbox); });
      return true;
    });
  }
};

ncclResult_t ncclGetVersion(int* version) {
  *version = 0;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error"
                                   : "invalid usage";
}
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::random_device random;
  *id = {};
  Format("{:x}{:x}", random(), random()).copy(id->internal, sizeof(id->internal) - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config->blocking != 0) return ncclInvalidArgument;
  const auto mailbox = std::make_shared<Mailbox>(id.internal, rank, size);
  *comm = new ncclComm{mailbox};
  int device = 0;
  cudaDeviceProp gpu{};
  cudaGetDevice(&device);
  cudaGetDeviceProperties(&gpu, device);
  mailbox->SendToAll(&gpu.pciBusID, sizeof(int));
  return (*comm)->Begin([mailbox, own = gpu.pciBusID, peer = 0]() mutable {
    for (; peer < mailbox->size && mailbox->Arrived(peer); ++peer) {
      int other = -1;
      mailbox->Receive(peer, &other, sizeof(int));
      if (other == own && peer != mailbox->rank) mailbox->error = ncclInvalidUsage;
    }
    return peer == mailbox->size;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm->advance && comm->advance()) comm->advance = nullptr;
  *state = GetSettings().link == Link::kBroken ? ncclRemoteError : comm->mailbox->error.load();
  if (*state == ncclSuccess && comm->advance) *state = ncclInProgress;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return comm->Begin([] { return true; });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->mailbox->aborted = true;
  return ncclCommDestroy(comm);
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t /*operation*/, ncclComm_t comm, cudaStream_t stream) {
  if (type != ncclFloat) return ncclInvalidArgument;
  return comm->Launch(stream, [=](Mailbox& mailbox) {
    mailbox.SendToAll(from, Bytes(count, type));
    auto* sums = static_cast<float*>(to);
    std::fill_n(sums, count, 0.0F);
    for (int peer = 0; peer < mailbox.size; ++peer) {
      std::vector<float> terms(count);
      mailbox.Receive(peer, terms.data(), Bytes(count, type));
      for (size_t i = 0; i < count; ++i) sums[i] += terms[i];
    }
  });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return comm->Launch(stream, [=](Mailbox& mailbox) {
    if (GetSettings().link == Link::kBreaksInBroadcast)
      return void(mailbox.error = ncclRemoteError);
    if (mailbox.rank == root) mailbox.SendToAll(from, Bytes(count, type));
    mailbox.Receive(root, to, Bytes(count, type));
  });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return comm->Launch(stream, [=, bytes = Bytes(count, type)](Mailbox& mailbox) {
    mailbox.SendToAll(from, bytes);
    for (int peer = 0; peer < mailbox.size; ++peer) {
      mailbox.Receive(peer, static_cast<char*>(to) + peer * bytes, bytes);
    }
  });
}

ncclResult_t ncclGroupStart() {
  group = {};
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  std::tie(group.comm, group.stream) = std::pair(comm, stream);
  group.sends.emplace_back([=](Mailbox& mailbox) { mailbox.Send(peer, from, Bytes(count, type)); });
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  std::tie(group.comm, group.stream) = std::pair(comm, stream);
  group.receives.emplace_back(
      [=](Mailbox& mailbox) { mailbox.Receive(peer, to, Bytes(count, type)); });
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.comm == nullptr) return ncclSuccess;
  return group.comm->Launch(group.stream, [all = group](Mailbox& mailbox) {
    for (const Work& work : all.sends) work(mailbox);
    for (const Work& work : all.receives) work(mailbox);
  });
}
