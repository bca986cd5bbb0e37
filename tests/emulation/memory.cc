// Device memory and pinned memory. Fresh memory is all NaNs, and is unmapped as soon as it is
// freed.

#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "tests/emulation/device_access.h"
#include "tests/emulation/emulation.h"

namespace {

using mqgnn::emulation::GetSettings;

constexpr int kPinned = -1;
constexpr size_t kMargin = 4096;  // On both sides, for the address sanitizer.

struct Allocation {
  size_t bytes;
  int device;
  int mappings = 0;
  bool guarded = true;  // Not LibTorch's, which come and go too often.
};

struct Handle {
  pid_t process;
  char* memory;
};

std::mutex memory_mutex;  // Guards the next five.
std::map<const char*, Allocation> allocations;
mqgnn::emulation::Stalls stalls;
mqgnn::emulation::Counts counts;
std::map<int, int64_t> used;  // By device.
int working_streams = 0;

void Protect(const char* start, const Allocation& allocation) {
  if (allocation.device == kPinned || !allocation.guarded) return;
  mprotect(const_cast<char*>(start) - kMargin, allocation.bytes + 2 * kMargin,
           working_streams > 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void CountWorking(int change) {
  const std::scoped_lock lock(memory_mutex);
  const bool was_open = working_streams > 0;
  working_streams += change;
  if (was_open == (working_streams > 0)) return;
  for (const auto& [start, allocation] : allocations) Protect(start, allocation);
}

size_t FreeBytes(int device) { return std::max<int64_t>(GetSettings().memory - used[device], 0); }

const Allocation& Register(void* start, const Allocation& allocation) {
  used[allocation.device] += static_cast<int64_t>(allocation.bytes);
  if (allocation.device != kPinned)
    counts.peak_bytes = std::max(counts.peak_bytes, used[allocation.device]);
  return allocations[static_cast<char*>(start)] = allocation;
}

Allocation Unregister(void* start) {
  const Allocation allocation = allocations.extract(static_cast<char*>(start)).mapped();
  used[allocation.device] -= static_cast<int64_t>(allocation.bytes);
  return allocation;
}

cudaError_t Allocate(void** memory, size_t bytes, int device) {
  const std::scoped_lock lock(memory_mutex);
  ++stalls.allocations;
  if (device != kPinned && bytes > FreeBytes(device)) return cudaErrorMemoryAllocation;
  const size_t length = bytes + 2 * kMargin;
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  auto* mapping =
      static_cast<char*>(mmap(nullptr, length, kAccess, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping == MAP_FAILED) return cudaErrorMemoryAllocation;
  std::memset(mapping, 0xFF, length);
  ASAN_POISON_MEMORY_REGION(mapping, kMargin);
  ASAN_POISON_MEMORY_REGION(mapping + kMargin + bytes, kMargin);
  Protect(mapping + kMargin, Register(mapping + kMargin, {bytes, device}));
  *memory = mapping + kMargin;
  return cudaSuccess;
}

// Null for pageable memory. The end of an allocation counts, as an empty array may lie there.
const Allocation* Holding(const void* memory) {
  const auto* address = static_cast<const char*>(memory);
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *--after;
  return address <= start + allocation.bytes ? &allocation : nullptr;
}

}  // namespace

mqgnn::emulation::DeviceAccess::DeviceAccess() { CountWorking(1); }
mqgnn::emulation::DeviceAccess::~DeviceAccess() { CountWorking(-1); }

mqgnn::emulation::Stalls mqgnn::emulation::CountStalls() {
  const std::scoped_lock lock(memory_mutex);
  return stalls;
}

mqgnn::emulation::Counts mqgnn::emulation::Count() {
  const std::scoped_lock lock(memory_mutex);
  return counts;
}

void mqgnn::emulation::Add(int64_t Counts::* count) {
  const std::scoped_lock lock(memory_mutex);
  ++(counts.*count);
}

void mqgnn::emulation::NoteQueued(int64_t operations) {
  const std::scoped_lock lock(memory_mutex);
  counts.most_queued = std::max(counts.most_queued, operations);
}

void* mqgnn::emulation::AllocateForTorch(size_t bytes) {
  constexpr size_t kBlock = 512;  // As LibTorch rounds them.
  bytes = (bytes / kBlock + 1) * kBlock;
  int device = 0;
  cudaGetDevice(&device);
  const std::scoped_lock lock(memory_mutex);
  if (bytes > FreeBytes(device)) return nullptr;
  void* memory = std::memset(std::aligned_alloc(kBlock, bytes), 0xFF, bytes);
  Register(memory, {.bytes = bytes, .device = device, .guarded = false});
  return memory;
}

void mqgnn::emulation::ReleaseForTorch(void* memory) {
  const std::scoped_lock lock(memory_mutex);
  Unregister(memory);
  std::free(memory);
}

bool mqgnn::emulation::IsDeviceMemory(const void* memory) {
  const std::scoped_lock lock(memory_mutex);
  const Allocation* allocation = Holding(memory);
  return allocation != nullptr && allocation->device != kPinned;
}

// No count or key comes by chance among the few addresses that the process has mapped.
bool PointsToPageableMemory(const void* argument, size_t bytes) {
  constexpr uintptr_t kLowestMapping = uintptr_t{1} << 44;
  constexpr uintptr_t kPage = 4096;
  const std::scoped_lock lock(memory_mutex);
  for (size_t at = 0; at + sizeof(uintptr_t) <= bytes; at += sizeof(uintptr_t)) {
    uintptr_t word = 0;
    std::memcpy(&word, static_cast<const char*>(argument) + at, sizeof(word));
    unsigned char resident = 0;
    if (word >= kLowestMapping && Holding(std::bit_cast<void*>(word)) == nullptr &&
        mincore(std::bit_cast<void*>(word / kPage * kPage), 1, &resident) == 0)
      return true;
  }
  return false;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  int device = 0;
  cudaGetDevice(&device);
  const std::scoped_lock lock(memory_mutex);
  *free = FreeBytes(device);
  *total = GetSettings().memory;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  int device = 0;
  cudaGetDevice(&device);
  return Allocate(memory, bytes, device);
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return Allocate(memory, bytes, kPinned);
}

cudaError_t cudaFree(void* memory) {
  const std::scoped_lock lock(memory_mutex);
  ++stalls.frees;
  const Allocation allocation = Unregister(memory);
  if (allocation.mappings > 0) {
    std::fputs("device memory was freed while another rank maps it\n", stderr);
    std::abort();
  }
  char* mapping = static_cast<char*>(memory) - kMargin;
  ASAN_UNPOISON_MEMORY_REGION(mapping, allocation.bytes + 2 * kMargin);
  munmap(mapping, allocation.bytes + 2 * kMargin);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaHostRegister(void* memory, size_t bytes, unsigned /*flags*/) {
  const std::scoped_lock lock(memory_mutex);
  if (!GetSettings().pins || bytes == 0 || allocations.contains(static_cast<char*>(memory)))
    return cudaErrorInvalidValue;
  Register(memory, {bytes, kPinned});
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* memory) {
  const std::scoped_lock lock(memory_mutex);
  Unregister(memory);
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** seen, void* memory, unsigned /*flags*/) {
  *seen = memory;
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* memory) {
  const std::scoped_lock lock(memory_mutex);
  if (!allocations.contains(static_cast<char*>(memory))) return cudaErrorInvalidValue;
  const Handle made{getpid(), static_cast<char*>(memory)};
  std::memcpy(handle->reserved, &made, sizeof(made));
  return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void** memory, cudaIpcMemHandle_t handle, unsigned /*flags*/) {
  Handle made{};
  std::memcpy(&made, handle.reserved, sizeof(made));
  if (made.process != getpid() || !GetSettings().peer_access) return cudaErrorInvalidValue;
  const std::scoped_lock lock(memory_mutex);
  ++allocations.at(made.memory).mappings;
  *memory = made.memory;
  return cudaSuccess;
}

cudaError_t cudaIpcCloseMemHandle(void* memory) {
  const std::scoped_lock lock(memory_mutex);
  --allocations.at(static_cast<char*>(memory)).mappings;
  return cudaSuccess;
}

// A real copy of pageable memory may block. This one never does, so nothing can count on it.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const std::string_view source(static_cast<const char*>(from), bytes);
  std::optional<std::string> as_queued;
  {
    const std::scoped_lock lock(memory_mutex);
    if (Holding(to) == nullptr || Holding(from) == nullptr) ++stalls.pageable_copies;
    const auto on_gpu = [](const Allocation* at) { return at != nullptr && at->device != kPinned; };
    if (on_gpu(Holding(from)) != on_gpu(Holding(to)))
      (on_gpu(Holding(to)) ? counts.bytes_to_device : counts.bytes_to_host) +=
          static_cast<int64_t>(bytes);
    ++counts.copies;
    if (!on_gpu(Holding(from)) && on_gpu(Holding(to))) as_queued = source;
  }
  mqgnn::emulation::Enqueue(stream, [=, as_queued = std::move(as_queued)] {
    if (as_queued && as_queued != source) {
      std::fputs("the host has changed memory that a queued copy was to read\n", stderr);
      std::abort();
    }
    std::memcpy(to, from, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  mqgnn::emulation::Add(&mqgnn::emulation::Counts::launches);
  mqgnn::emulation::Enqueue(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}
