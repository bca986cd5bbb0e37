#pragma once

#include "common/comm/nccl_communicator.h"
#include "common/comm/staged_communicator.h"
#include "common/device/cuda_device.h"
#include "tests/emulation/emulation.h"
#include "tests/support/ranks.h"

namespace mqgnn {

// Longer than any test's step, so work is done only once something waits for it.
inline constexpr Seconds kLongDelay{0.2};

struct EmulatedGpu {
  explicit EmulatedGpu(int index = 0) : device(OpenGpu(index)), stream(device->NewStream(false)) {}

  std::unique_ptr<Device> device;
  std::unique_ptr<Stream> stream;
};

enum class Collectives : uint8_t { kNccl, kStaged };

// Runs `body` on each rank, with a communicator for an emulated GPU of its own. With NCCL it runs
// twice: with that stream as late as it may be, and as early.
inline void RunOnGpus(Collectives kind, const std::function<void(Communicator&)>& body) {
  for (const bool rush : {false, true}) {
    if (rush && kind != Collectives::kNccl) return;
    const emulation::Scope scope({.gpus = 8, .delay = kLongDelay, .urgent_streams_rush = rush});
    RunOnRanks([&](Communicator& host) {
      const EmulatedGpu gpu(host.rank());
      const std::unique_ptr<Communicator> comm =
          kind == Collectives::kNccl ? MakeNcclCommunicator(host, *gpu.stream, Seconds(60))
                                     : MakeStagedCommunicator(host, *gpu.stream);
      body(*comm);
      comm->Finish();
    });
  }
}

}  // namespace mqgnn
