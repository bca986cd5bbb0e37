#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "common/comm/communicator.h"
#include "common/device/cuda_device.h"
#include "trainer/job/job_options.h"

namespace mqgnn {

// One rank's GPU.
struct Accelerator {
  GpuInfo info;
  int ranks = 1;            // That use it.
  int64_t memory = 0;       // This rank's share of what is free there.
  std::string collectives;  // "nccl" or "mpi"; empty for a single rank.
  // Of what is not granted: the most that the steps take, and what inference holds now.
  std::atomic<int64_t> for_steps = 0;
  std::atomic<int64_t> for_inference = 0;
  std::unique_ptr<Device> device;
  std::unique_ptr<Stream> stream;      // That computes.
  std::unique_ptr<Communicator> comm;  // For buffers on the GPU, in that stream's order.

  void KeepForSteps(int64_t bytes) { for_steps = std::max(for_steps.load(), bytes); }
};

// A collective: gives a GPU a communicator on that stream. NCCL's takes `beside_nccl` for the
// same ranks on the host.
void ConnectGpus(Communicator& comm, Communicator& beside_nccl, const JobOptions& options,
                 Stream& stream, Accelerator& gpu);

// A collective: gives each rank the visible GPU of its local rank, starting over if they run out.
// Either all ranks get one, or none does; with `--device cuda` the latter is an InputError.
std::unique_ptr<Accelerator> OpenAccelerator(Communicator& comm, int local_rank,
                                             const JobOptions& options);

}  // namespace mqgnn
