#pragma once

#include <cstdint>
#include <functional>

#include "common/base/clock.h"

struct CUstream_st;

// Stands in for the CUDA runtime, CUB and NCCL, so that our GPU code runs unchanged on the host.
// include/ has their headers, with just the calls that we use. docs/gpu.md says what it can show.
namespace mqgnn::emulation {

enum class Link : uint8_t { kWorking, kSilent, kBroken, kBreaksInBroadcast };

struct Settings {
  int gpus = 1;  // Or MQGNN_EMULATED_GPUS. CUDA_VISIBLE_DEVICES picks among them.
  int64_t memory = int64_t{1} << 30;
  bool peer_access = true;  // Only ever within one process.
  bool pins = true;  // Unless MQGNN_EMULATED_NO_PINS is set: whether it registers host memory.
  // Each operation is held back this long, unless something is waiting for it. So work that nothing
  // waits for is as late as it may be, and a missing wait reads stale data. Or
  // MQGNN_EMULATED_DELAY, in ms.
  Seconds delay{0.002};
  bool urgent_streams_rush = false;  // They are then as early as they may be.
  Link link = Link::kWorking;  // Between NCCL's ranks. MQGNN_EMULATED_BAD_LINK gives the last.
};

Settings GetSettings();
void SetSettings(const Settings& settings);

// Sets them for one test.
class Scope {
 public:
  explicit Scope(const Settings& settings) { SetSettings(settings); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { SetSettings(before_); }

 private:
  Settings before_ = GetSettings();
};

// Calls so far that would make a real host wait for its GPU.
struct Stalls {
  int64_t allocations = 0;
  int64_t frees = 0;
  int64_t pageable_copies = 0;
  bool operator==(const Stalls&) const = default;
};
Stalls CountStalls();

// Of the whole process so far.
struct Counts {
  int64_t launches = 0;          // Of our kernels, of CUB's calls, and of fills.
  int64_t torch_operations = 0;  // On a stream, but for views and allocations.
  int64_t copies = 0;
  int64_t waits = 0;  // Of any host thread, for an event or a whole GPU.
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  int64_t most_queued = 0;  // Operations that waited in one stream at once.
  int64_t peak_bytes = 0;   // On one GPU, with LibTorch's tensors.
};
Counts Count();
void Add(int64_t Counts::* count);
void NoteQueued(int64_t operations);

// Memory of the current GPU that the host can reach. Null if it is full.
void* AllocateForTorch(size_t bytes);
void ReleaseForTorch(void* memory);
bool IsDeviceMemory(const void* memory);

// Runs `work` on the stream's own thread, the only kind that may touch device memory. Called from
// that thread, it runs at once. An exception is kept as the error of every later wait.
//
// The null stream is PyTorch's, in a script. A PyTorch for the CPU computes at once and in pageable
// memory, so that stream does the same, and from its first use the host may touch device memory.
void Enqueue(CUstream_st* stream, std::function<void()> work);

}  // namespace mqgnn::emulation
