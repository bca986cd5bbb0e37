// The launch grid. Each thread of a block is a fiber that runs until it ends or meets a barrier.
// Warps run as far apart as the barriers allow, and the order turns round from block to block, so a
// missing barrier gives a wrong result.

#include <cuda_runtime.h>
#include <ucontext.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "tests/emulation/emulation.h"

dim3 blockIdx;   // NOLINT
dim3 threadIdx;  // NOLINT

namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kMostThreads = 256;

enum class State : uint8_t { kReady, kAtWarpBarrier, kAtBlockBarrier, kEnded };

// swapcontext makes a system call for each switch, so it only starts the fibers.
using Context = std::array<void*, 5>;

struct Fiber {
  Context context{};
  bool started = false;
  State state = State::kEnded;
  unsigned long long offered = 0;  // To a shuffle.
  alignas(64) std::array<char, 64 << 10> stack;
};

std::mutex grid_mutex;  // Guards the rest.
std::array<Fiber, kMostThreads> fibers;
Context scheduler;
const std::function<void()>* kernel = nullptr;
bool backwards = false;

[[gnu::noinline, gnu::no_sanitize_address]] void Jump(Context& to) {
  __builtin_longjmp(to.data(), 1);
}

[[gnu::noinline, gnu::no_sanitize_address]] void Yield(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  if (__builtin_setjmp(fiber.context.data()) == 0) Jump(scheduler);
}

[[gnu::no_sanitize_address]] void RunThreads() {
  for (;; Yield(State::kEnded)) (*kernel)();
}

[[gnu::noinline, gnu::no_sanitize_address]] void Start(Fiber& fiber) {
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  makecontext(&start, RunThreads, 0);
  fiber.started = true;
  setcontext(&start);
}

[[gnu::noinline, gnu::no_sanitize_address]] void Resume(unsigned thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler.data()) != 0) return;
  if (!fibers[threadIdx.x].started) Start(fibers[threadIdx.x]);
  Jump(fibers[threadIdx.x].context);
}

unsigned InTurn(unsigned i, unsigned count) { return backwards ? count - 1 - i : i; }

// Until each lane has ended, or waits for the block. Returns whether any waits.
bool RunWarp(unsigned first) {
  for (;;) {
    bool for_warp = false;
    bool for_block = false;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const unsigned thread = first + InTurn(lane, kLanes);
      if (fibers[thread].state != State::kEnded) Resume(thread);
      for_warp |= fibers[thread].state == State::kAtWarpBarrier;
      for_block |= fibers[thread].state == State::kAtBlockBarrier;
    }
    if (for_warp && for_block) {
      std::fputs("the lanes of a warp wait at different barriers\n", stderr);
      std::abort();
    }
    if (!for_warp) return for_block;
  }
}

void RunBlock(unsigned threads) {
  for (unsigned i = 0; i < threads; ++i) fibers[i].state = State::kReady;
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (unsigned warp = 0; warp < threads / kLanes; ++warp) {
      waiting |= RunWarp(InTurn(warp, threads / kLanes) * kLanes);
    }
  }
}

}  // namespace

cudaError_t LaunchGrid(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const dim3 grid = config.gridDim;
  const unsigned threads = config.blockDim.x;
  if (grid.x == 0 || grid.y == 0 || grid.y > 65535 || threads % kLanes != 0 ||
      threads > kMostThreads) {
    return cudaErrorInvalidValue;
  }
  int current = 0;
  int owner = 0;
  cudaGetDevice(&current);
  cudaStreamGetDevice(config.stream, &owner);
  if (current != owner) return cudaErrorInvalidResourceHandle;
  mqgnn::emulation::Add(&mqgnn::emulation::Counts::launches);
  mqgnn::emulation::Enqueue(config.stream, [=, thread = std::move(thread)] {
    const std::scoped_lock lock(grid_mutex);
    kernel = &thread;
    for (unsigned i = 0; i < grid.x * grid.y; ++i) {
      // From the last block to the first, so that nothing can count on the usual order.
      blockIdx = dim3(grid.x - 1 - i % grid.x, i / grid.x);
      backwards = !backwards;
      RunBlock(threads);
    }
  });
  return cudaSuccess;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void __syncthreads() { Yield(State::kAtBlockBarrier); }
void __syncwarp() { Yield(State::kAtWarpBarrier); }

unsigned long long __shfl_down_sync(unsigned /*mask*/, unsigned long long value,
                                    unsigned distance) {
  fibers[threadIdx.x].offered = value;
  __syncwarp();
  if (threadIdx.x % kLanes + distance < kLanes) value = fibers[threadIdx.x + distance].offered;
  __syncwarp();
  return value;
}

unsigned __ballot_sync(unsigned /*mask*/, bool holds) {
  fibers[threadIdx.x].offered = holds ? 1 : 0;
  __syncwarp();
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    lanes |= fibers[threadIdx.x / kLanes * kLanes + lane].offered << lane;
  __syncwarp();
  return lanes;
}

int64_t __shfl_sync(unsigned /*mask*/, int64_t value, int lane) {
  fibers[threadIdx.x].offered = value;
  __syncwarp();
  value = static_cast<int64_t>(fibers[threadIdx.x / kLanes * kLanes + lane].offered);
  __syncwarp();
  return value;
}

float __shfl_sync(unsigned mask, float value, int lane) {
  const int64_t bits = std::bit_cast<int32_t>(value);
  return std::bit_cast<float>(static_cast<int32_t>(__shfl_sync(mask, bits, lane)));
}

float __shfl_xor_sync(unsigned mask, float value, int lanes) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % kLanes) ^ lanes);
}
// NOLINTEND(bugprone-reserved-identifier)
