#include "trainer/job/accelerator.h"

#include <filesystem>
#include <set>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/comm/nccl_communicator.h"
#include "common/comm/staged_communicator.h"

namespace mqgnn {
namespace {

// Returns why it could not, or nothing.
std::string TryToOpen(Accelerator& gpu, int local_rank, const JobOptions& options) {
  if (options.device == JobOptions::Processor::kCpu) return "it was given --device cpu";
  try {
    const std::vector<GpuInfo> visible = ListGpus();
    const int index = local_rank % static_cast<int>(visible.size());
    gpu.info = visible[index];
    gpu.device = OpenGpu(index);
    gpu.stream = gpu.device->NewStream(false);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

// A collective: whether every rank has a GPU.
bool AgreeOnDevice(Communicator& comm, const std::string& problem, const JobOptions& options) {
  const std::string who = comm.size() > 1 ? Format("rank {} on {}", comm.rank(), HostName()) : "";
  const std::vector<std::string> problems = GatherStrings(
      comm, problem.empty()
                ? ""
                : Format("{}{}no usable GPU: {}", who, who.empty() ? "" : " has ", problem));
  const auto first = std::ranges::find_if_not(problems, &std::string::empty);
  if (first == problems.end()) return true;
  if (options.device == JobOptions::Processor::kCuda) throw InputError("--device cuda: {}", *first);
  // A machine without a GPU, or whose user has hidden them all, needs no word about it.
  const bool expected =
      std::ranges::any_of(problems, &std::string::empty) ||
      (std::filesystem::exists("/dev/nvidiactl") && GetEnvironment("CUDA_VISIBLE_DEVICES") != "");
  if (options.device == JobOptions::Processor::kAuto && expected)
    LogWarning("computing on the CPU: {}", *first);
  return false;
}

}  // namespace

void ConnectGpus(Communicator& comm, Communicator& beside_nccl, const JobOptions& options,
                 Stream& stream, Accelerator& gpu) {
  const std::vector<std::string> places = GatherStrings(comm, HostName() + " " + gpu.info.bus_id);
  const size_t distinct = std::set(places.begin(), places.end()).size();
  gpu.ranks = static_cast<int>(std::ranges::count(places, places[comm.rank()]));
  const bool declined = OnAnyRank(comm, !options.nccl);
  if (distinct < places.size()) {
    LogWarning("{} share {}, so gradients are reduced through MPI; NCCL needs a GPU for each rank",
               FormatCount(comm.size(), "rank"),
               FormatCount(static_cast<int64_t>(distinct), "GPU"));
  }
  const bool nccl = comm.size() > 1 && distinct == places.size() && !declined;
  if (comm.size() > 1) gpu.collectives = nccl ? "nccl" : "mpi";
  gpu.comm = nccl ? MakeNcclCommunicator(beside_nccl, stream, Seconds(options.timeout))
                  : MakeStagedCommunicator(comm, stream);
}

std::unique_ptr<Accelerator> OpenAccelerator(Communicator& comm, int local_rank,
                                             const JobOptions& options) {
  auto gpu = std::make_unique<Accelerator>();
  if (!AgreeOnDevice(comm, TryToOpen(*gpu, local_rank, options), options)) return nullptr;
  ConnectGpus(comm, comm, options, *gpu->stream, *gpu);
  const int64_t share = gpu->device->FreeMemory() / gpu->ranks;
  Barrier(comm);  // All that share a GPU have measured before one of them allocates.
  if (options.device_memory > share) {
    throw InputError("--device-memory is {}, and the GPU has {} free for this rank",
                     FormatBytes(*options.device_memory), FormatBytes(share));
  }
  // The tenth is for cuBLAS, NCCL's buffers and kernels that are loaded later.
  gpu->memory = options.device_memory.value_or(share / 10 * 9);
  return gpu;
}

}  // namespace mqgnn
